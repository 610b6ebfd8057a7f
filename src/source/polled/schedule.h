/* Works out what a thread did between two polls. The scheduler's counters give how long it ran and
 * waited for a CPU, and whether it slept at all. Only the order within the interval is a guess. */
#pragma once

#include "event/event.h"
#include "source/polled/thread_stats.h"

struct schedule {
    struct thread_stats last;
    bool is_asleep;
    uint64_t own_stops; /* Stops of our own making, which the kernel counts as sleeps. */

    /* How much of each counter has been put on the timeline. One may run ahead of its counter. */
    uint64_t shown_running_ns, shown_waiting_ns;
};

#define MAX_STATES 5

struct interval {
    struct {
        enum thread_state state;
        uint64_t start_ns;
    } states[MAX_STATES];
    size_t count;
    uint64_t running_ns;
    bool has_slept;
    bool has_several_sleeps; /* So where each began and ended is a guess. */
    bool is_computing;       /* At the end it is running or preempted, and has not just woken. */
};

void schedule_begin(struct schedule *schedule, const struct thread_stats *stats);

/* `is_stopping` says that a ptrace stop of ours may be under way. */
struct interval schedule_advance(struct schedule *schedule, const struct thread_stats *stats,
                                 struct range since_last, bool is_stopping);
