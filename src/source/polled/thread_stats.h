/* What /proc says of a thread's scheduling at one moment. Reading it does not disturb the thread.
 */
#pragma once

#include "base/procfs.h"

struct thread_stats {
    struct procfs_task task;
    struct schedstat counters;
    pid_t inner_tid;              /* In its own PID namespace. */
    uint64_t sleeps, preemptions; /* Voluntary and involuntary context switches. */
};

/* False if the thread is gone. A zombie can still be read. */
bool thread_stats_read(pid_t pid, pid_t tid, struct thread_stats *stats);

/* State R also covers waiting for a CPU. A thread is on one if it has got a CPU more often than it
 * has left one. */
static inline bool thread_stats_on_cpu(const struct thread_stats *stats)
{
    uint64_t timeslices = stats->counters.timeslices;
    return stats->task.state == 'R' &&
           (!timeslices || timeslices > stats->sleeps + stats->preemptions);
}
