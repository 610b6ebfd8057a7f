/* Finds who had the CPU while a thread waited for it. */
#pragma once

#include "state.h"

#define SHORTEST_TURN_NS (50 * MICROSECOND)
#define TURNS_KEPT_APART 3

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

static __noinline void describe_turn(struct ebpf_turn *turn, struct task_struct *task,
                                     uint64_t start_ns, uint64_t end_ns)
{
    turn->start_ns = start_ns;
    turn->end_ns = end_ns;
    turn->process = BPF_CORE_READ(task, tgid);
    turn->thread = BPF_CORE_READ(task, pid);
    identify(task, &turn->actor);
}

/* Linux 6.1 forgets that an index was checked if the compiler has kept a copy on the stack, so the
 * bound is applied again where it is used. */
static __always_inline struct ebpf_turn *turn_at(struct ebpf_turn turns[EBPF_TURNS], uint64_t index)
{
    barrier_var(index);
    return &turns[index % EBPF_TURNS];
}

/* Adds one of a CPU's last turns to this CPU's record, if it overlaps the time. The last index
 * stands for the turn that is under way. It is not static, so that it is verified only once. */
__noinline int add_turn(uint32_t cpu_number, uint32_t index, uint64_t start_ns, uint64_t end_ns)
{
    struct cpu *own = this_cpu(), *cpu = find_cpu(cpu_number);
    if (!own || !cpu)
        return 0;
    uint64_t count = own->resume.turn_count;
    if (count >= EBPF_TURNS)
        return 0;
    struct ebpf_turn *turn = turn_at(own->resume.turns, count);
    if (index < EBPF_TURNS) {
        *turn = *turn_at(cpu->turns, index);
    } else {
        uint64_t since_ns = *(volatile uint64_t *)&cpu->running_since_ns;
        describe_turn(turn, (struct task_struct *)cpu->running, since_ns, end_ns);
        if (since_ns != *(volatile uint64_t *)&cpu->running_since_ns)
            return 0;
    }
    if (turn->start_ns < start_ns)
        turn->start_ns = start_ns;
    if (turn->end_ns > end_ns)
        turn->end_ns = end_ns;
    if (!turn->thread || turn->start_ns >= turn->end_ns)
        return 0;
    /* A crowd of threads would make every record long. */
    struct ebpf_turn *last = turn_at(own->resume.turns, count - 1);
    if (count >= TURNS_KEPT_APART && last->process == turn->process) {
        last->end_ns += turn->end_ns - turn->start_ns;
        if (last->thread != turn->thread)
            last->thread = 0;
    } else {
        own->resume.turn_count++;
    }
    return 0;
}

/* A thread that has moved is judged by whichever of its last two CPUs it waited longer on. */
static __always_inline void add_turns(struct ebpf_thread *thread, uint64_t now_ns)
{
    uint32_t number = bpf_get_smp_processor_id();
    uint64_t start_ns = thread->runnable_ns, end_ns = now_ns;
    if (thread->moved_ns > start_ns + (now_ns - start_ns) / 2) {
        number = thread->moved_from;
        end_ns = thread->moved_ns;
        if (thread->arrived_ns > start_ns)
            start_ns = thread->arrived_ns;
    } else if (thread->moved_ns > start_ns) {
        start_ns = thread->moved_ns;
    }
    for (uint32_t index = 0; index <= EBPF_TURNS; index++)
        add_turn(number, index, start_ns, end_ns);
}
