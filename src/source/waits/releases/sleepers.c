#include "source/waits/releases/sleepers.h"

#include <errno.h>

#define MAX_SLEEPERS 128

/* A wait's end is found to within this part of its length. */
#define PRECISION 8

#define LOOK_COST_NS (15 * MICROSECOND)

bool sleepers_add(struct sleepers *sleepers, pid_t pid, pid_t tid, uint64_t start_ns)
{
    if (sleepers->count == MAX_SLEEPERS)
        return false;
    vec_push(sleepers,
             (struct sleeper){pid, tid, start_ns, start_ns + 4 * MILLISECOND, UINT64_MAX});
    return true;
}

void sleepers_look(struct sleepers *sleepers, clockid_t clock, struct budget *budget)
{
    uint64_t now_ns = clock_now_ns(clock);
    vec_each (sleeper, sleepers) {
        if (now_ns < sleeper->next_look_ns || !budget_allows(budget, URGENCY_IN_SPAN))
            continue;
        budget_spend(budget, URGENCY_IN_SPAN, LOOK_COST_NS);
        sleeper->next_look_ns = now_ns + minus(now_ns, sleeper->start_ns) / PRECISION;
        if (procfs_syscall(sleeper->pid, sleeper->tid, &(struct procfs_syscall){0}) < 0) {
            sleeper->woken_ns = errno == EAGAIN ? clock_now_ns(clock) : UINT64_MAX;
            sleeper->next_look_ns = UINT64_MAX;
        }
    }
}

uint64_t sleepers_take(struct sleepers *sleepers, pid_t tid)
{
    for (size_t i = 0; i < sleepers->count; i++) {
        struct sleeper sleeper = sleepers->items[i];
        if (sleeper.tid == tid) {
            vec_remove(sleepers, i, 1);
            return sleeper.woken_ns;
        }
    }
    return UINT64_MAX;
}
