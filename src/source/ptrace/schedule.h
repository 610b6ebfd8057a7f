/* Works out what a thread did between two looks. The scheduler's counters give how long it ran and
 * waited for a CPU, and whether it slept at all; only the order within the interval is a guess. */
#pragma once

#include "event/event.h"
#include "source/ptrace/thread_stats.h"

struct schedule {
    struct thread_stats last;
    bool is_asleep;
    uint64_t excused_sleeps; /* Stops of our own making, which the kernel counts as sleeps. */

    /* How much of each counter has been put on the timeline. One may run ahead of its counter. */
    uint64_t shown_running_ns, shown_waiting_ns;
};

#define MAX_STAYS 5

struct interval {
    struct {
        enum thread_state state;
        uint64_t start_ns;
    } stays[MAX_STAYS];
    size_t count;
    uint64_t running_ns;
    bool is_at_work; /* It ends on a CPU or pushed off one, and not just woken. */
};

void schedule_begin(struct schedule *schedule, const struct thread_stats *stats);

/* `is_held` if we may be stopping the thread just now. */
struct interval schedule_advance(struct schedule *schedule, const struct thread_stats *stats,
                                 struct range since_last, bool is_held);
