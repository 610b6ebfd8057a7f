/* What grew in a range, against the rest of the recording. Since the two differ in length, the
 * rest's times are scaled to the range's length. Where the main profile is not timed, the amounts
 * of functions are in its unit. */
#pragma once

#include "analysis/summary.h"

struct growth {
    uint32_t stack; /* For a function: its stack that grew most. */
    uint64_t range_ns, usual_ns;
};

static inline uint64_t growth_ns(const struct growth *growth)
{
    return growth->range_ns > growth->usual_ns ? growth->range_ns - growth->usual_ns : 0;
}

struct growth_list {
    struct growth *items;
    size_t count, capacity;
};

struct comparison {
    uint64_t rest_ns;
    struct growth_list functions, waits; /* Largest growth first. No time is counted twice. */
    struct growth states[THREAD_STATE_END];
};

struct compared {
    const struct summary *summary;
    uint64_t length_ns;
};

/* The rest of a recording must be at least a fiftieth of a range to be compared with it. */
static inline bool comparison_has_rest(uint64_t range_ns, uint64_t whole_ns)
{
    return whole_ns > range_ns + range_ns / 50;
}

/* `whole` includes `range`, and is longer. */
void comparison_make(struct comparison *comparison, const struct catalog *catalog,
                     struct compared range, struct compared whole);
void comparison_free(struct comparison *comparison);
