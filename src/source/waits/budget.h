/* Bounds the CPU time that goes to finding the other side of waits: the recorder's own, and what
 * its breakpoints cost the target. Time is earned at a steady rate, and saved up to a limit. The
 * less urgent work must leave more of it untouched, so a real spike always finds some. */
#pragma once

#include "base/units.h"
#include "source/waits/wait.h"

#define BUDGET_LIMIT_NS (200 * MILLISECOND)

/* At the start every wait is new, and one reading of the kernel's TCP table can take 10 ms. */
#define BUDGET_FIRST_SURVEY_NS (40 * MILLISECOND)

/* All zeros is a full one. */
struct budget {
    uint64_t spent_ns; /* What has not been earned back. */
    uint64_t earned_at_ns;
    uint64_t unasked_ns; /* All that has gone to work that no trigger asked for. */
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

/* After the first survey, work that no trigger asks for counts four times, so it gets a quarter of
 * the rate. */
static inline void budget_spend(struct budget *budget, enum urgency urgency, uint64_t cpu_ns)
{
    bool is_rationed = urgency == URGENCY_NONE && budget->unasked_ns >= BUDGET_FIRST_SURVEY_NS;
    budget->unasked_ns += urgency == URGENCY_NONE ? cpu_ns : 0;
    budget->spent_ns += is_rationed ? 4 * cpu_ns : cpu_ns;
}

static inline uint64_t own_cpu_ns(void)
{
    return clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
}
