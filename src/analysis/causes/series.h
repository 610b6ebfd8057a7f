/* A thread may wake, look around, and go back to the same wait: after a timeout, a signal, or a
 * broadcast that was meant for another. Such waits are a series, and its end shows what they were
 * all for. */
#pragma once

#include "analysis/causes/search.h"

struct run {
    uint64_t start_ns;
    const struct wait *last;
    bool may_go_on; /* It has several waits, and one that was not seen may have followed them. */
};

/* What has been worked out about one thread's waits, which are asked about in time order. */
struct series {
    /* When the thread that waits for this one was let go. Later waits were for something else. It
     * is UINT64_MAX for the thread that is being explained. */
    uint64_t until_ns;
    bool is_explained;

    struct run retries;    /* Waits that were cut short, and the one after them. */
    struct run rechecks;   /* Waits on a condition variable, however they ended. */
    bool has_doubtful_end; /* Of `rechecks`. */
};

/* The wait whose end shows what `wait` was for. That may be itself. NULL if it cannot be told. */
const struct wait *series_last(struct cause_search *search, struct series *series,
                               const struct wait *wait);

/* A runtime's lock is awaited in many short waits, and a busy recorder reads only some. This gives
 * the holder during a wait that has no clue, if it lies within one such run with one holder; or
 * NULL. `like` is then set to a wait of the run that was read. */
const struct clue *series_bridge(struct cause_search *search, const struct wait *wait,
                                 const struct wait **like);
