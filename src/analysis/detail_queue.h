/* Keeps copies of samples' and slices' arguments and branches, which last only for the call that
 * brings them, and gives them back in the same order. It moves to a scratch file once it is long.
 * All zeros is an empty one. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"
#include "base/error.h"
#include "event/event.h"

struct detail_queue {
    struct buffer recent;
    FILE *file; /* The earlier ones. */
    bool is_reading;

    /* Those last taken. */
    struct arg args[MAX_ARGS];
    VEC(struct branch) branches;
    VEC(char) texts;
};

static inline bool event_has_details(const struct event *event)
{
    if (event->type == EVENT_SAMPLE)
        return event->sample.args.count || event->sample.branch_count;
    return event->type == EVENT_SLICE && event->slice.args.count;
}

int detail_queue_put(struct detail_queue *queue, const struct event *event, struct error *err);

/* Points a copy of the event at its details, which last until the next call. After the first of
 * these, nothing more can be put. */
int detail_queue_take(struct detail_queue *queue, struct event *event, struct error *err);
void detail_queue_free(struct detail_queue *queue);
