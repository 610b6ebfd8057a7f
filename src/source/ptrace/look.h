/* One look at a thread, through /proc. It does not disturb the thread. */
#pragma once

#include "base/procfs.h"

/* The scheduler's counters. It adds to a time when the stay ends, and to the running time also at
 * its own tick. All zeros where the kernel keeps none. */
struct schedstat {
    uint64_t running_ns, waiting_ns;
    uint64_t arrivals; /* On a CPU. */
};

struct look {
    struct schedstat counters;
    uint64_t sleeps, preemptions; /* The two ways to leave a CPU. */
    char state;                   /* The letter that ps shows. */
    char name[TASK_NAME_SIZE];
    uint32_t cpu;

    /* Of its process. */
    uint64_t thread_count;
    uint64_t layout; /* Changes at exec, and with the size of the address space. */
};

/* The cheap part, which is enough to tell that a sleeping thread has not run. */
struct schedstat look_schedstat(pid_t pid, pid_t tid);

/* False if the thread is gone; a zombie is not, yet. */
bool look_at(pid_t pid, pid_t tid, struct look *look);

static inline bool look_is_on_cpu(const struct look *look)
{
    return look->state == 'R' &&
           (!look->counters.arrivals || look->counters.arrivals > look->sleeps + look->preemptions);
}

/* A process's CPU time, with that of its ended threads and of the children that it has waited for.
 */
uint64_t look_total_cpu_ns(pid_t pid);

/* Appends the processes that the thread has started. False if the kernel does not list them. */
bool look_for_children(pid_t pid, pid_t tid, struct pid_list *children);
