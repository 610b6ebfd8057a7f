/* A summary's main profile as a tree, pruned to what matters. */
#pragma once

#include "analysis/summary.h"

/* A run of calls, from `first` down to `last`, that all took about the same time. */
struct tree_row {
    uint32_t first, last;
    uint32_t depth;
    uint64_t total, self; /* The cost of `first`, and of `last`, by profile_cost(). */
};

struct tree_rows {
    struct tree_row *items;
    size_t count, capacity;
};

struct tree_options {
    bool join_runs;    /* Also folds a function that calls itself into one. */
    bool with_blocked; /* Count running and blocked time, whatever the profile's unit. */
    size_t max_rows;
};

/* Depth first, larger branches first. Those under 0.5% are left out, and more until the rows fit.
 */
struct tree_rows call_tree(const struct summary *summary, struct catalog *catalog,
                           struct tree_options options);
