/* A runtime can free code or a function's description, and put another at the same address. That
 * takes a garbage collection after its last use. So what was read at an address is trusted for a
 * short time, and is then checked again. */
#pragma once

#include "base/units.h"
#include "event/clock.h"

#define LEASE_NS (40 * MILLISECOND)

struct lease {
    uint64_t until_ns;
};

/* If it returns true, the caller must check the target, and drop what no longer holds. */
static inline bool lease_renew_if_over(struct lease *lease)
{
    uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC_COARSE);
    if (now_ns < lease->until_ns)
        return false;
    lease->until_ns = now_ns + LEASE_NS;
    return true;
}
