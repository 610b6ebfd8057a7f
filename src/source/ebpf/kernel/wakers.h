/* Finds on whose behalf a thread is woken. The thread that is running may have nothing to do with
 * it, if the wake comes from an interrupt, a timer, or a packet that another thread sent. */
#pragma once

#include "cgroups.h"
#include "packets.h"
#include "stacks.h"

/* A busy thread's shorter waits get no waker. */
#define SHORTEST_WOKEN_WAIT_NS (100 * MICROSECOND)

/* After a wait this long, the waker's stack is worth its 5 us. */
#define WAKER_STACK_WAIT_NS (10 * MILLISECOND)

static __noinline int note_timer(bool is_running)
{
    struct task_struct *current = bpf_get_current_task_btf();
    struct cpu *cpu = this_cpu();
    if (cpu)
        cpu->in_timer[context_of(cpu, current)] = is_running ? (uint64_t)current : 0;
    return 0;
}

#define TIMER_PROGRAM(tracepoint, is_running) \
    SEC("tp_btf/" #tracepoint)                \
    int on_##tracepoint(void *ctx)            \
    {                                         \
        return note_timer(is_running);        \
    }

TIMER_PROGRAM(hrtimer_expire_entry, true)
TIMER_PROGRAM(hrtimer_expire_exit, false)
TIMER_PROGRAM(timer_expire_entry, true)
TIMER_PROGRAM(timer_expire_exit, false)

/* TIF_SIGPENDING would say the same, but its bit differs between kernels. */
static __always_inline bool is_interrupted(struct task_struct *task)
{
    uint64_t own = task->pending.signal.sig[0];
    if (!(task->__state & TASK_INTERRUPTIBLE))
        return task->__state & TASK_WAKEKILL && own >> (SIGKILL - 1) & 1;
    return (own | task->signal->shared_pending.signal.sig[0]) & ~task->blocked.sig[0] ||
           task->jobctl & JOBCTL_INTERRUPTS;
}

SEC("tp_btf/sched_waking")
int BPF_PROG(on_waking, struct task_struct *task)
{
    struct ebpf_wake wake = {EBPF_WAKE, tid_of(task)};
    struct ebpf_thread *thread = find_thread(wake.tid);
    if (!thread || (thread->state != STATE_BLOCKED && thread->state != STATE_UNKNOWN))
        return 0;
    uint64_t now_ns = bpf_ktime_get_ns(), waited_ns = now_ns - thread->left_ns;
    make_runnable(thread, task, now_ns);
    struct cpu *cpu;
    if ((thread->is_busy && waited_ns < SHORTEST_WOKEN_WAIT_NS) || !(cpu = this_cpu()))
        return 0;

    struct task_struct *current = bpf_get_current_task_btf();
    enum context context = context_of(cpu, current);
    if (cpu->in_timer[context] == (uint64_t)current)
        wake.waker.kind = EBPF_ACTOR_TIMER;
    else if (current->pid &&
             (context == IN_TASK || (context == IN_SOFTIRQ && delivers_own_packet())))
        identify(current, tid_of(current), &wake.waker);
    else
        wake.waker.kind = EBPF_ACTOR_INTERRUPT;
    wake.is_by_signal = is_interrupted(task);
    if (waited_ns < WAKER_STACK_WAIT_NS || !find_thread(wake.waker.tid) ||
        !send_with_stack(ctx, &wake))
        (void)send(ctx, &notices, &wake, sizeof wake);
    return 0;
}
