#include "source/polled/thread_stats.h"

bool thread_stats_read(pid_t pid, pid_t tid, struct thread_stats *stats)
{
    struct procfs_status status;
    *stats = (struct thread_stats){0};
    if (!procfs_status(tid, &status))
        return false;
    procfs_status_list(&status, "voluntary_ctxt_switches", 10, &stats->sleeps, 1);
    procfs_status_list(&status, "nonvoluntary_ctxt_switches", 10, &stats->preemptions, 1);
    stats->inner_tid = procfs_inner_id(&status, "NSpid", NULL) ?: tid;
    stats->counters = procfs_schedstat(pid, tid);
    return procfs_task(pid, tid, &stats->task);
}
