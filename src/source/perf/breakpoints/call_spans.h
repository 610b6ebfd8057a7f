/* Finds single calls that last too long, with no breakpoint on every return.
 *
 * A breakpoint marks each entry with its stack pointer and return address. Samples and blocked
 * stacks then show whether that frame is still there, and another entry at that depth shows that it
 * is not. Only a call that has lasted a while gets a breakpoint on its return, which times it
 * exactly and covers the stretches with no stacks: preemption, and for a user, time in the kernel.
 * Where such a late breakpoint cannot tell whose return it sees, it is left standing instead.
 */
#pragma once

#include "source/perf/breakpoints/breakpoints.h"

struct slow_calls {
    struct breakpoints *breakpoints;

    struct map threads; /* By trigger and tid. */
    size_t return_watches;
    uint32_t return_hits[MAX_TRIGGERS]; /* For the owner to charge for, and reset. */
    uint64_t blind_until_ns;            /* Entries before this time may have been lost. */
};

void slow_calls_free(struct slow_calls *calls);

struct call_entry {
    uint64_t cfa, return_address;
};

void slow_calls_enter(struct slow_calls *calls, const struct task *task, struct site *site,
                      struct call_entry entry, uint64_t time_ns);

/* For a breakpoint that was hit anywhere but at an entry. */
void slow_calls_return(struct slow_calls *calls, const struct task *task, uint64_t pc, uint64_t sp,
                       uint64_t time_ns);

/* Takes every event that the tasks send. */
void slow_calls_observe(void *calls, const struct event *event);

/* Fires for calls that are blocked, and watches for returns. For each trigger, `doubt_ns` gets the
 * age of the oldest call that might be slow, but only an entry breakpoint can tell from many short
 * ones. */
void slow_calls_tick(struct slow_calls *calls, uint64_t now_ns, uint64_t doubt_ns[MAX_TRIGGERS]);
