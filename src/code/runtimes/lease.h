/* A runtime can free code or a function's description, and put another at the same address. So what
 * was read there is kept with a lease, which says when it must be checked against the target again,
 * and which samples it is known to be true for. Times are on the recording's clock. */
#pragma once

#include "base/units.h"
#include "code/stack.h"
#include "event/clock.h"

/* Not every collection can be seen, so a lease also runs out. What is young is the most likely to
 * die, and so it runs for only a small part of a thing's age. */
#define LONGEST_LEASE_NS (40 * MILLISECOND)
#define AGE_PER_LEASE 32

/* A stack is walked some time after it was captured. */
struct moment {
    uint64_t sample_ns, now_ns;
    uint64_t quiet_from_ns; /* No garbage collection is known to have begun since. */
};

static inline void moment_set(struct moment *moment, const struct stack_capture *capture,
                              clockid_t clock)
{
    moment->now_ns = clock_now_ns(clock);
    bool is_past = capture->time_ns && !capture->is_blocked && capture->time_ns < moment->now_ns;
    /* Otherwise the stack is as it is now. All its frames then count as one moment. */
    moment->sample_ns = is_past ? capture->time_ns : moment->now_ns - moment->now_ns % MILLISECOND;
}

/* All zeros is that of a thing that has never been read. */
struct lease {
    uint64_t first_ns, checked_ns;
    uint64_t used_ns;     /* It was on a stack then, so only a later collection can free it. */
    uint64_t replaced_ns; /* It took another's place, some time before this. */
};

/* If it returns true, the caller must check the target. */
static inline bool lease_renew_if_over(struct lease *lease, const struct moment *moment)
{
    uint64_t length_ns =
        MIN((lease->checked_ns - lease->first_ns) / AGE_PER_LEASE, LONGEST_LEASE_NS);
    uint64_t until_ns =
        lease->checked_ns + (lease->used_ns >= moment->quiet_from_ns ? length_ns : 0);
    if (moment->sample_ns <= until_ns)
        return false;
    lease->first_ns = lease->first_ns ?: moment->now_ns;
    lease->checked_ns = moment->now_ns;
    lease->used_ns = moment->sample_ns;
    return true;
}

/* For a check that has found something else at the address. */
static inline void lease_mark_replaced(struct lease *lease)
{
    lease->first_ns = lease->replaced_ns = lease->checked_ns;
}

/* False if the sample may have had what was there before. */
static inline bool lease_covers(const struct lease *lease, const struct moment *moment)
{
    return moment->sample_ns >= lease->replaced_ns;
}
