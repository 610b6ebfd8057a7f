/* Reports the spans of `--on-slow A..B`. Both points have breakpoints, so both ends are exact.
 *
 * A second A before any B starts the span over. A program may also skip B, as on an error. So if
 * both points are in one function, a span stands still once a stack shows that the thread has left
 * that function, and counts only if B does come. */
#pragma once

#include "source/perf/breakpoints/breakpoints.h"

struct point_spans {
    struct breakpoints *breakpoints;
    struct map threads;      /* By trigger and tid. */
    uint64_t ticked_ns;      /* The hits up to here have been taken. */
    uint64_t blind_until_ns; /* Later ones may have been lost, up to here. */

    /* The most hits that one thread has had. The owner charges these, and resets them. */
    uint32_t most_hits[MAX_TRIGGERS];
};

void point_spans_free(struct point_spans *spans);

/* For a hit of either point. Returns the span that it begins, or NULL. */
struct span *point_spans_hit(struct point_spans *spans, const struct task *task, struct site *site,
                             uint64_t time_ns);

/* Takes every event that the tasks send. */
void point_spans_observe(struct point_spans *spans, const struct event *event);

void point_spans_tick(struct point_spans *spans, uint64_t now_ns);
