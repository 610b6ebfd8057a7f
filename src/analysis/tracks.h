/* Follows what is on each track: pairs the begins and ends of slices, and cuts slices and counters
 * to a range. */
#pragma once

#include "event/event.h"

/* The slices of one track, or of one kind in one thread, nest in a lane. */
static inline uint32_t lane_of(const struct event *event)
{
    return event->slice.track ? event->slice.track * 3
                              : event->thread * 3 + (event->slice.kind == SLICE_ZONE ? 1 : 2);
}

struct track_listener {
    /* Gets each slice as it begins, with no length yet. What it returns is the token that closed()
     * gets. It may be NULL. */
    uint64_t (*opened)(void *context, const struct event *slice);

    /* Gets the whole slice as it ends. The count of its arguments is set, but they are gone. */
    void (*closed)(void *context, const struct event *slice, uint64_t token);

    void (*counted)(void *context, const struct event *counter);
    void *context;
};

struct tracks;

/* The range ends at `end_ns`. Only with `finds_recursion` do slices have is_recursive set. */
struct tracks *tracks_new(struct track_listener listener, uint64_t end_ns, bool finds_recursion);

static inline bool event_is_on_track(const struct event *event)
{
    return event->type == EVENT_BEGIN || event->type == EVENT_END || event->type == EVENT_COUNTER;
}

/* The range starts here. Open slices and the latest counters are sent as if they began now. */
void tracks_begin(struct tracks *tracks, uint64_t start_ns);

/* Takes an event for which event_is_on_track() is true. */
void tracks_add(struct tracks *tracks, const struct event *event);

/* Ends the slices of a thread that is gone. */
void tracks_end_thread(struct tracks *tracks, uint32_t thread, uint64_t time_ns);

/* Ends every slice that is still open. Returns how many were left out because a million others were
 * open at the time. */
uint64_t tracks_finish(struct tracks *tracks, uint64_t end_ns);
void tracks_free(struct tracks *tracks);
