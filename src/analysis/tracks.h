/* Follows what is on each track: pairs the begins and ends of slices, and cuts slices and counters
 * to a range. Set the first four members and leave the rest zero. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "event/event.h"

/* On all tracks together. Slices past this are left out, and counted. */
#define MAX_OPEN_SLICES (1u << 20)

/* The slices of one track, or of one kind in one thread, nest in a lane. */
static inline uint32_t lane_of(const struct event *event)
{
    return event->slice.track ? event->slice.track * 3
                              : event->thread * 3 + (event->slice.kind == SLICE_ZONE ? 1 : 2);
}

struct track_listener {
    /* A slice with no length yet, in order of time. The result comes back with its end. May be
     * NULL. */
    uint64_t (*opened)(void *context, const struct event *slice);

    /* The whole slice. It has a count of arguments, but they are gone. */
    void (*closed)(void *context, const struct event *slice, uint64_t token);

    void (*counted)(void *context, const struct event *counter);
    void *context;
};

struct tracks {
    struct track_listener listener;
    uint64_t end_ns;
    bool finds_recursion; /* Whether to set is_recursive. */
    bool has_begun;

    VEC(struct lane) lanes;
    VEC(struct event) earlier_counters; /* By track. */
    struct map nested;                  /* By lane and name: one more than how many are open. */
    size_t open_count;
    uint64_t left_out;
    struct event slice;
};

static inline bool event_is_on_track(const struct event *event)
{
    return event->type == EVENT_BEGIN || event->type == EVENT_END || event->type == EVENT_COUNTER;
}

/* The range starts here. What stands on the tracks is sent as if it began now. */
void tracks_begin(struct tracks *tracks, uint64_t start_ns);

/* Takes such an event. */
void tracks_add(struct tracks *tracks, const struct event *event);

/* Ends the slices of a thread that is gone. */
void tracks_end_thread(struct tracks *tracks, uint32_t thread, uint64_t time_ns);

/* Ends every slice that is still open. */
void tracks_finish(struct tracks *tracks, uint64_t end_ns);
void tracks_free(struct tracks *tracks);
