/* Tells a wait for a CPU that a quota caused from one that other threads did. */
#pragma once

#include "state.h"

#define DEEPEST_CGROUP 16

/* How long CPU quotas have held back the task's cgroup and those above it, in all. */
static __always_inline uint64_t throttled_ns(struct task_struct *task)
{
    if (!bpf_core_field_exists(((struct task_group *)0)->cfs_bandwidth.throttled_time))
        return 0;
    uint64_t total_ns = 0;
    struct task_group *group = task->sched_task_group;
    for (int depth = 0; depth < DEEPEST_CGROUP && group; depth++) {
        total_ns += group->cfs_bandwidth.throttled_time;
        group = group->parent;
    }
    return total_ns;
}

static __always_inline void make_runnable(struct ebpf_thread *thread, struct task_struct *task,
                                          uint64_t now_ns)
{
    thread->state = STATE_RUNNABLE;
    thread->runnable_ns = now_ns;
    thread->throttled_ns = throttled_ns(task);
}
