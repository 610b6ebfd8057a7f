/* Finds who had the CPU while a thread waited for it. */
#pragma once

#include "state.h"

#define SHORTEST_TURN_NS (50 * MICROSECOND)

SEC("tp_btf/sched_migrate_task")
int BPF_PROG(on_migration, struct task_struct *task)
{
    struct ebpf_thread *thread = find_thread(tid_of(task));
    if (thread) {
        thread->arrived_ns = thread->moved_ns;
        thread->moved_ns = bpf_ktime_get_ns();
        thread->moved_from = task->thread_info.cpu;
    }
    return 0;
}

static __always_inline void end_turn(struct cpu *cpu, struct task_struct *task, uint32_t tid,
                                     uint64_t now_ns)
{
    if (!task->pid || cpu->running != (uint64_t)task ||
        now_ns - cpu->running_since_ns < SHORTEST_TURN_NS)
        return;
    struct ebpf_turn *turn = &cpu->turns.last[cpu->turns.count++ % EBPF_TURNS];
    turn->start_ns = cpu->running_since_ns;
    barrier(); /* Another CPU that reads it meanwhile finds it empty, or too late to count. */
    turn->end_ns = now_ns;
    turn->process = task->tgid;
    turn->thread = task->pid;
    identify(task, tid, &turn->actor);
}

static __noinline uint32_t read_tid(struct task_struct *task)
{
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    if (BPF_CORE_READ(pid, level) < our_level)
        return 0;
    struct upid upid = upid_at(pid, our_level);
    return upid.ns == our_namespace ? upid.nr : 0;
}

/* Another CPU's task is known only by its address, so each member takes a call. */
static __always_inline void read_turn_under_way(struct cpu *cpu, struct ebpf_turn *turn,
                                                uint64_t now_ns)
{
    turn->start_ns = *(volatile uint64_t *)&cpu->running_since_ns;
    turn->end_ns = now_ns;
    struct task_struct *task = (struct task_struct *)cpu->running;
    turn->process = BPF_CORE_READ(task, tgid);
    turn->thread = BPF_CORE_READ(task, pid);
    turn->actor.kind =
        BPF_CORE_READ(task, flags) & PF_KTHREAD ? EBPF_ACTOR_KERNEL_THREAD : EBPF_ACTOR_THREAD;
    turn->actor.tid = read_tid(task);
    turn->actor.pid = read_tid(BPF_CORE_READ(task, group_leader));
    bpf_core_read(turn->actor.name, sizeof turn->actor.name, &task->comm);
    if (turn->start_ns != *(volatile uint64_t *)&cpu->running_since_ns)
        turn->thread = 0;
}

/* Fills in the crowd of this CPU's record. A thread that has moved is judged by whichever of its
 * last two CPUs it waited longer on. It is not static, so that it is verified only once. */
__noinline int find_crowd(const struct ebpf_thread *thread, uint64_t now_ns)
{
    struct cpu *own = this_cpu(), *cpu = own;
    if (!own || !thread)
        return 0;
    uint64_t start_ns = thread->runnable_ns, end_ns = now_ns;
    own->under_way.thread = 0;
    if (thread->moved_ns > start_ns + (now_ns - start_ns) / 2) {
        if (!(cpu = find_cpu(thread->moved_from)))
            return 0;
        read_turn_under_way(cpu, &own->under_way, now_ns);
        end_ns = thread->moved_ns;
        if (thread->arrived_ns > start_ns)
            start_ns = thread->arrived_ns;
    } else if (thread->moved_ns > start_ns) {
        start_ns = thread->moved_ns;
    }
    own->crowd = (struct crowd_count){start_ns, end_ns};
    crowd_judge(&own->resume, &own->crowd, &cpu->turns, &own->under_way);
    return 0;
}
