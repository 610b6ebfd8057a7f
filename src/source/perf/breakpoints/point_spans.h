/* Reports the spans of `--on-slow A..B`. Both points have breakpoints, so both ends are exact.
 *
 * A second A before any B starts the span over. A program may also skip B, as on an error. So if
 * both points are in one function, a span stands still once a stack shows that the thread has left
 * that function, and counts only if B does come.
 *
 * If A may have been missed, B ends a span that began no later than that. This holds only for a
 * program in which B has never been seen without an A before it. */
#pragma once

#include "source/perf/breakpoints/breakpoints.h"

struct point_spans {
    struct breakpoints *breakpoints;
    struct map threads;                   /* By trigger and tid. */
    uint64_t paired_counts[MAX_TRIGGERS]; /* Of the B's that were seen with their A. */
    bool has_lone_end[MAX_TRIGGERS];      /* One surely had none. */

    /* The most hits that one thread has had. The owner charges these, and resets them. */
    uint32_t most_hits[MAX_TRIGGERS];
};

void point_spans_free(struct point_spans *spans);

/* For a hit of either point. Returns the span that it begins, or NULL. */
struct span *point_spans_hit(struct point_spans *spans, const struct task *task, struct site *site,
                             uint64_t time_ns);

/* The thread may have had hits up to that time that were not seen. */
void point_spans_miss(struct point_spans *spans, size_t trigger, pid_t tid, uint64_t until_ns);

/* Takes every event that the tasks send. */
void point_spans_observe(struct point_spans *spans, const struct event *event);

void point_spans_tick(struct point_spans *spans, uint64_t now_ns);
