/* Follows the births and deaths of recorded threads. */
#pragma once

#include "cgroups.h"

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *parent, struct task_struct *child)
{
    uint32_t tid = tid_of(child);
    if (!setup.follows_children || !find_thread(tid_of(parent))) {
        /* The recorder may be late to hear that the last thread with this id has ended. */
        if (find_thread(tid))
            bpf_map_delete_elem(&threads, &tid);
        return 0;
    }
    uint64_t now_ns = bpf_ktime_get_ns();
    struct ebpf_thread thread = {0};
    thread.left_ns = thread.runnable_ns = now_ns;
    thread.throttled_ns = throttled_ns(child);
    thread.state = STATE_RUNNABLE;
    thread.has_stack = true; /* It has yet to have one. */
    bpf_map_update_elem(&threads, &tid, &thread, BPF_ANY);
    if (controls.has_birth_alarm)
        sound_alarm();
    return 0;
}

/* Another thread may take a main thread's id by calling exec, and then takes its entry too. */
static __always_inline void forget_dead(struct task_struct *task, uint32_t tid)
{
    if (task->pid != task->tgid || !BPF_CORE_READ(task, signal, live.counter))
        bpf_map_delete_elem(&threads, &tid);
}
