/* Cuts an input's events to a range, and makes each state event a whole interval: with its length,
 * its stack, its waker, and whether it was cut at either end. A thread's end, or the start of a
 * stretch where nothing is known of it, is a state event of no length. A trigger likewise gets the
 * length of its cause. Begins and ends become slices. CPU time that got no samples becomes losses.
 */
#pragma once

#include "analysis/tracks.h"
#include "input/input.h"

struct timeline;

enum timeline_order {
    TIMELINE_AS_FINISHED, /* An interval is sent when it ends. This needs no room. */
    TIMELINE_BY_START, /* Nothing is sent until the input has been read, so its names are final. */
};

struct timeline *timeline_new(const struct input *input, struct range range,
                              enum timeline_order order, struct sink out);
struct sink timeline_sink(struct timeline *timeline);

/* Slices and counters then go there, as they are read. */
void timeline_divert_tracks(struct timeline *timeline, struct track_listener listener);

/* Ends the open intervals and sends what is left. */
int timeline_finish(struct timeline *timeline, struct error *err);
void timeline_free(struct timeline *timeline);

struct timelines {
    struct timeline **items;
    size_t count, capacity;
    struct sink observer; /* If it is set, it gets each of the input's events before they do. */
};

/* Reads the input once into all of them. It finishes and frees them, and frees the list. */
int timelines_read(struct timelines *timelines, struct input *input, struct error *err);

/* Makes one timeline, and reads the input into it. */
int timeline_read(struct input *input, struct range range, enum timeline_order order,
                  struct sink out, struct error *err);

/* The part of `range` that the input covers, once it has been read. */
struct range timeline_range(const struct input *input, struct range range);
