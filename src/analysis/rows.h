/* The plain rows that analyses produce. Findings are made of them, so this is the one header of
 * analysis/ that the report's printers can include. It must declare no analysis. */
#pragma once

#include "base/table.h"
#include "event/catalog.h"

/* What some samples, waits or calls add up to. */
struct amount {
    uint64_t count, weight, ns;
    uint64_t cost; /* What ranks it: nanoseconds in a timed profile, or else the event's unit. */
    double usual;  /* In a comparison: the cost outside the range, scaled to the range's length. */
};

static inline void amount_add(struct amount *sum, const struct amount *more)
{
    sum->count += more->count;
    sum->weight += more->weight;
    sum->ns += more->ns;
    sum->cost += more->cost;
    sum->usual += more->usual;
}

/* An amount by stack, by thread or by both. An id that is not told apart is zero. */
struct tally {
    uint32_t stack, thread;
    struct amount amount;
};

struct tallies {
    TABLE_OF(struct tally);
};

struct function_total {
    uint32_t function;
    bool is_wrapper; /* It only starts a thread, or spends all its time in one other function. */
    struct amount self, total; /* A function that recurses counts once for each sample. */
};

struct function_totals {
    TABLE_OF(struct function_total);
};

/* A row of a call tree: the calls from the stack `first` down to `last`. */
struct tree_row {
    uint32_t first, last, depth;
    uint64_t total, self; /* The costs of `first` and of `last`. */
};

NAMED_VEC(tree_rows, struct tree_row);

/* Both lists are depth first, with larger branches first and none under 0.5%. In the outline, a
 * chain of calls that cost about the same is one row, and so is a function that calls itself. */
struct call_tree {
    struct tree_rows calls, outline;
};

struct thread_total {
    uint32_t thread;
    uint64_t state_ns[THREAD_STATE_END];
    uint64_t samples; /* Of all events. */
    uint64_t instructions;
};

/* A process, thread, module or cgroup. The last four members are only for the first two. */
struct group {
    const char *name;
    struct amount amount;
    pid_t pid, tid;
    uint64_t threads, state_ns[THREAD_STATE_END];
};

struct groups {
    TABLE_OF(struct group);
};

/* The waits that one thread ended, or kept going. */
struct waker_total {
    struct waker waker;
    uint64_t count, blocked_ns;
};

struct wakers {
    TABLE_OF(struct waker_total);
};

/* The slices of one name, or the frames of one track. */
struct slice_total {
    const char *name;
    uint32_t function;
    uint32_t track; /* That of the first. */
    uint64_t count;
    uint64_t total_ns, self_ns; /* Recursion counts once. */

    /* These are only of the slices that were seen from begin to end. */
    uint64_t whole_count, whole_ns;
    uint64_t longest_ns, longest_start_ns;
    uint32_t longest_thread;
};

struct slice_table {
    TABLE_OF(struct slice_total);
    struct range span; /* From the first begin to the last end. */
};

/* A function or a wait that cost more than usual. */
struct growth {
    bool is_wait, is_timed;
    uint32_t stack; /* For a function: its stack that grew most. */
    uint64_t more, in_range, usual;
};

NAMED_VEC(growths, struct growth);

struct loss_total {
    const char *reason;
    uint64_t count;
};

struct loss_totals {
    TABLE_OF(struct loss_total);
};
