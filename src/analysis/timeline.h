/* A timeline turns an input's events into whole intervals, cut to a range. Each state gets its
 * length, stack and waker, and each trigger the length of its cause. Begins and ends become slices,
 * and CPU time that got no samples becomes losses. A thread's end, or the start of a gap in what is
 * known of it, is a state of no length. With input->only_event, other events' samples are dropped.
 */
#pragma once

#include "analysis/tracks.h"
#include "input/input.h"

struct timeline;

enum timeline_order {
    TIMELINE_AS_FINISHED, /* An interval is sent when it ends. Nothing is held back. */
    TIMELINE_BY_START, /* Nothing is sent until the input has been read, so its names are final. */
};

struct timeline *timeline_new(const struct input *input, struct range range,
                              enum timeline_order order, struct sink out);
struct sink timeline_sink(struct timeline *timeline);

/* Sends slices and counters to the listener as they are read, and not to the sink. Call it
 * before the first event. */
void timeline_divert_tracks(struct timeline *timeline, struct track_listener listener);

/* Ends the open intervals and sends what is left. It fails if the scratch file did, or if the input
 * has no samples of input->only_event. */
int timeline_finish(struct timeline *timeline, struct error *err);
void timeline_free(struct timeline *timeline);

NAMED_VEC(timelines, struct timeline *);

/* Reads the input once into all of them. It finishes and frees them, and frees the list. */
int timelines_read(struct timelines *timelines, struct input *input, struct error *err);

/* Makes one timeline, and reads the input into it. */
int timeline_read(struct input *input, struct range range, enum timeline_order order,
                  struct sink out, struct error *err);

/* The part of `range` that the input covers, once it has been read. */
struct range timeline_range(const struct input *input, struct range range);
