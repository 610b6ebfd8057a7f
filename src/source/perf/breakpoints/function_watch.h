/* The triggers that are on functions: takes their breakpoints' hits, and keeps what those cost the
 * target within a budget. */
#pragma once

#include "source/perf/breakpoints/call_spans.h"

struct hit_budget {
    int64_t balance_ns;
    uint64_t retry_at_ns; /* While backed off; otherwise 0. */
};

struct last_hit {
    uint64_t id, pc, time_ns;
    pid_t tid;
};

struct function_watch {
    struct breakpoints breakpoints;
    struct slow_calls slow_calls;
    struct hit_budget budgets[MAX_TRIGGERS];
    uint64_t ticked_ns;
    VEC(struct last_hit) last_hits; /* By CPU. */
    struct frame_list frames;
};

/* Triggers go to `sink`. */
void function_watch_init(struct function_watch *watch, const struct source_config *config,
                         const struct source_host *host, const struct ring_set *ring_set);
void function_watch_free(struct function_watch *watch);

/* A handler for the breakpoints' ring set. */
void function_watch_hit(void *context, const struct perf_ring *from,
                        const struct perf_record *record);

/* Before each merge up to `now_ns`, and after it. */
void function_watch_prepare(struct function_watch *watch, uint64_t now_ns);
void function_watch_tick(struct function_watch *watch, uint64_t now_ns);
