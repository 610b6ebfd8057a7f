/* Tells whether something has lately happened too often. All zeros is a new one. */
#pragma once

#include "base/units.h"

#define PACE_PERIOD_NS (100 * MILLISECOND)

/* How long a target must have been calm before it is treated as such. */
#define CALM_NS (500 * MILLISECOND)

/* A target that switches more often in a period pays about 1% of a CPU for a stack or a timer's
 * start at each. */
#define MOST_CALM_SWITCHES 250

struct pace {
    uint64_t period_start_ns, count_before;
    uint64_t fast_at_ns; /* When a period last had too many; or 0. */
};

/* `count` is how often it has happened in all, and `most` how often it may in a period. */
static inline void pace_update(struct pace *pace, uint64_t count, uint64_t most, uint64_t now_ns)
{
    if (count - pace->count_before > most)
        pace->fast_at_ns = now_ns;
    if (now_ns - pace->period_start_ns >= PACE_PERIOD_NS) {
        pace->period_start_ns = now_ns;
        pace->count_before = count;
    }
}

static inline bool pace_was_fast(const struct pace *pace, uint64_t within_ns, uint64_t now_ns)
{
    return pace->fast_at_ns && now_ns - pace->fast_at_ns < within_ns;
}
