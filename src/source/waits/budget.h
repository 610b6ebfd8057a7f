/* Bounds the CPU time that goes to finding the other side of waits: the recorder's own, and what
 * its breakpoints cost the target. Time is earned at a steady rate, and saved up to a limit. The
 * less urgent work must leave more of it untouched, so a real spike always finds some. */
#pragma once

#include "base/units.h"
#include "source/waits/wait.h"

#define BUDGET_LIMIT_NS (200 * MILLISECOND)

/* All zeros is a full one. */
struct budget {
    uint64_t spent_ns; /* What has not been earned back. */
    uint64_t earned_at_ns;
};

/* It earns 1% of a CPU. */
static inline void budget_earn(struct budget *budget, uint64_t now_ns)
{
    budget->spent_ns = minus(budget->spent_ns, (now_ns - budget->earned_at_ns) / 100);
    budget->earned_at_ns = now_ns;
}

static inline bool budget_allows(const struct budget *budget, enum urgency urgency)
{
    static const uint64_t limits_ns[URGENCY_END] = {BUDGET_LIMIT_NS / 4, BUDGET_LIMIT_NS / 2,
                                                    BUDGET_LIMIT_NS};
    return budget->spent_ns < limits_ns[urgency];
}

/* Work that no trigger asks for counts four times, so it gets a quarter of the rate. */
static inline void budget_spend(struct budget *budget, enum urgency urgency, uint64_t cpu_ns)
{
    budget->spent_ns += urgency == URGENCY_NONE ? 4 * cpu_ns : cpu_ns;
}

static inline uint64_t own_cpu_ns(void)
{
    return clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
}
