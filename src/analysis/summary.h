/* Adds up a timeline: by thread, by stack and by event. All zeros is an empty one. */
#pragma once

#include "analysis/branches.h"
#include "analysis/functions.h"
#include "analysis/slice_totals.h"
#include "analysis/unsampled.h"
#include "analysis/vm_exits.h"
#include "analysis/wakes.h"

struct thread_total {
    uint32_t thread;
    uint64_t state_ns[THREAD_STATE_END];
    uint64_t samples; /* Of all events. */
    uint64_t instructions;
};

struct stack_total {
    uint64_t blocks, blocked_ns, longest_block_ns;
    uint32_t longest_block_thread;
};

struct loss_total {
    const char *reason;
    uint64_t count;
};

struct summary {
    VEC(struct thread_total) threads;  /* By id. */
    VEC(struct stack_total) stacks;    /* By id; the first has the waits that have no stack. */
    VEC(struct loss_total) losses;     /* Other than CPU time that got no samples. */
    struct event_list marks, triggers; /* Triggers are in the order that they ended. */
    uint64_t state_ns[THREAD_STATE_END];
    uint64_t samples, sampled_ns;
    uint64_t unsampled_ns[UNSAMPLED_CAUSE_END];
    struct profiles profiles;
    struct wakes wakers;
    struct vm_exits vm_exits;
    struct branches branches;
    struct slice_totals slices;
    bool has_instructions;
    struct map loss_places;

    /* The profile that functions, trees and groups are of. The owner picks it after the last event.
     */
    const struct profile *main;
};

struct sink summary_sink(struct summary *summary);
void summary_free(struct summary *summary);

/* Whether the input says when threads ran and waited. A perf.data file often does not. */
bool summary_has_states(const struct summary *summary);

struct thread_list {
    struct thread_total *items;
    size_t count, capacity;
};

/* The threads that were there at all, busiest first. */
struct thread_list summary_threads(const struct summary *summary);

struct wait_site {
    uint32_t stack; /* Without kernel frames; 0 for the waits that have none. */
    struct stack_total total;
};

struct wait_list {
    struct wait_site *items;
    size_t count, capacity;
};

/* Where threads blocked, longest first. */
struct wait_list summary_waits(const struct summary *summary, const struct catalog *catalog);
