/* Tells a wait for a CPU that a quota caused from one that other threads did. */
#pragma once

#include "state.h"

#define DEEPEST_CGROUP 16

struct cgroup_walk {
    struct task_group *group;
    uint64_t throttled_ns;
};

/* The root has no quota. */
static long add_throttled(uint32_t depth, struct cgroup_walk *walk)
{
    walk->throttled_ns += walk->group->cfs_bandwidth.throttled_time;
    walk->group = walk->group->parent;
    return !walk->group->parent;
}

/* How long CPU quotas have held back the task's cgroup and those above it, in all. */
static __always_inline uint64_t throttled_ns(struct task_struct *task)
{
    if (!bpf_core_field_exists(((struct task_group *)0)->cfs_bandwidth.throttled_time))
        return 0;
    struct cgroup_walk walk = {task->sched_task_group, 0};
    bpf_loop(DEEPEST_CGROUP, add_throttled, &walk, 0);
    return walk.throttled_ns;
}

static __always_inline void make_runnable(struct ebpf_thread *thread, struct task_struct *task,
                                          uint64_t now_ns)
{
    thread->state = STATE_RUNNABLE;
    thread->runnable_ns = now_ns;
    thread->throttled_ns = throttled_ns(task);
}
