/* Adds up a timeline: by thread, by stack and by function. All zeros is an empty one. */
#pragma once

#include "event/catalog.h"

struct thread_total {
    uint32_t thread;
    uint64_t state_ns[THREAD_STATE_END];
    uint64_t samples;
};

struct stack_total {
    uint64_t samples, cpu_ns;
    uint64_t blocks, blocked_ns, longest_block_ns;
    uint32_t longest_block_thread;
};

struct loss_total {
    const char *reason;
    uint64_t count;
};

struct event_list {
    struct event *items;
    size_t count, capacity;
};

struct summary {
    VEC(struct thread_total) threads; /* By id. */
    VEC(struct stack_total) stacks;   /* By id; the first has the waits that have no stack. */
    VEC(struct loss_total) losses;
    struct event_list marks, triggers; /* Triggers are in the order that they ended. */
    uint64_t state_ns[THREAD_STATE_END];
    uint64_t samples, sampled_ns;
};

struct sink summary_sink(struct summary *summary);
void summary_free(struct summary *summary);

uint64_t summary_cut_samples(const struct summary *summary, const struct catalog *catalog);

/* Running time that no sample stands for, if there is more of it than chance explains. */
uint64_t summary_unsampled_ns(const struct summary *summary, uint64_t sample_hz);

struct thread_list {
    struct thread_total *items;
    size_t count, capacity;
};

/* The threads that were there at all, busiest first. */
struct thread_list summary_threads(const struct summary *summary);

struct function_total {
    uint32_t function;
    uint64_t self_samples, self_ns;
    uint64_t total_samples, total_ns; /* A function that recurses counts once for each sample. */
    bool is_wrapper; /* It only starts a thread, or spends all its time in one other function. */
};

struct function_list {
    struct function_total *items;
    size_t count, capacity;
};

/* The functions that were sampled, by self time. */
struct function_list summary_functions(const struct summary *summary,
                                       const struct catalog *catalog);

/* For sorting that list. */
int function_by_total_time(const void *left, const void *right);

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

/* Whether this is an entry point, or the C library's code between that and main or a thread's
 * function. */
bool stack_is_startup(const struct catalog *catalog, uint32_t stack);
