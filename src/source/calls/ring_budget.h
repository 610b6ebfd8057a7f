/* How large a ring each thread gets, so that many threads and processes do not take memory without
 * end. The recorder and all its traced processes share one count of the bytes in rings. A thread
 * adds to it as it takes a ring, and the recorder subtracts when it has freed that ring.
 *
 * The count is untrusted, but it can only choose among the sizes below. The tracer includes this
 * header too. */
#pragma once

#include "source/inprocess/layout.h"

#define RING_BUDGET_MEMFD_NAME "rearview-budget"

/* Returns the size, which it has added to the count. */
static inline uint64_t ring_budget_take(_Atomic uint64_t *taken_bytes, uint64_t full_size)
{
    /* Four full rings, four quarters, 48 sixteenths, and then any number of the smallest. */
    static const struct {
        uint64_t divisor, until_full_rings;
    } tiers[] = {{1, 4}, {4, 5}, {16, 8}, {128, 0}};
    uint64_t taken = *taken_bytes, size;
    do {
        unsigned tier = 0;
        while (tiers[tier].until_full_rings &&
               taken + full_size / tiers[tier].divisor > full_size * tiers[tier].until_full_rings)
            tier++;
        size = full_size / tiers[tier].divisor;
        size = size < RING_MIN_SIZE ? RING_MIN_SIZE : size;
    } while (!atomic_compare_exchange_weak(taken_bytes, &taken, taken + size));
    return size;
}
