/* What each thread did, and the groups that --by asks for. */
#pragma once

#include "analysis/rows.h"

struct group_table {
    const char *by; /* NULL if there is no such table. */
    bool is_of_threads, is_of_processes;
    struct groups rows; /* The costliest first. */
};

struct threads {
    VEC(struct thread_total) busiest;
    VEC(struct thread_total) by_instructions; /* Empty unless instructions were traced. */
    const uint64_t *state_ns;                 /* Of all threads together. */
    bool has_states; /* The input says when threads ran and waited. perf.data often does not. */
    bool has_instructions;

    bool is_timed; /* This and `cost` are the main profile's. */
    uint64_t cost;
    struct group_table asked;
    struct group_table sampled; /* Without states, the threads that have samples. */
};
