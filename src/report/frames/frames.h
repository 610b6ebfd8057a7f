/* How long each series of frames took, and explanations of the slowest frames. Only frames that
 * were seen from begin to end count. */
#pragma once

#include "report/explanation/explanation.h"

#define SLOWEST_FRAMES 3

struct frame_series {
    uint32_t track;
    VEC(uint64_t) lengths_ns;                              /* The shortest first. */
    uint64_t total_ns, p50_ns, p90_ns, p99_ns, longest_ns; /* By nearest rank. */
    uint64_t start_ns, end_ns;            /* Of the first and the last. Pauses may lie between. */
    struct event slowest[SLOWEST_FRAMES]; /* The slowest first; of type 0 past the last. */
};

struct frames {
    TABLE_OF(struct frame_series);
    struct explanations slowest; /* Of all series, the slowest first. */
    bool shows_slowest;          /* There is no trigger to explain in its place. */
};
