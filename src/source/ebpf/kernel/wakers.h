/* Finds on whose behalf a thread is woken. The thread that is running may have nothing to do with
 * it, if the wake comes from an interrupt, a timer, or a packet that another thread sent. */
#pragma once

#include "cgroups.h"
#include "stacks.h"

/* A busy thread's shorter waits get no waker. */
#define SHORTEST_WOKEN_WAIT_NS (100 * MICROSECOND)

/* After a wait this long, the waker's stack is worth its 5 us. */
#define WAKER_STACK_WAIT_NS (10 * MILLISECOND)

/* Hard interrupts are counted in bits 16 to 23. Later kernels have put another count there, and
 * moved them to bits 24 to 30, which the first timer's interrupt gives away. */
static __always_inline enum context context_of(struct cpu *cpu, struct task_struct *current)
{
    uint32_t count = preempt_count(cpu, current);
    if (count & 0x7f000000) {
        if (!has_wide_preempt_count)
            has_wide_preempt_count = true;
        return IN_HARDIRQ;
    }
    if (count & 0xff0000 && !has_wide_preempt_count)
        return IN_HARDIRQ;
    if (bpf_core_field_exists(current->softirq_disable_cnt))
        count = current->softirq_disable_cnt;
    return count & SOFTIRQ_OFFSET ? IN_SOFTIRQ : IN_TASK;
}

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

/* The loopback device queues a packet here. So does veth, again at each hop. */
SEC("tp_btf/netif_rx")
int BPF_PROG(on_packet_queued, struct sk_buff *packet)
{
    struct task_struct *current = bpf_get_current_task_btf();
    struct cpu *cpu = this_cpu();
    if (cpu && ((uint64_t)packet == cpu->delivering || context_of(cpu, current) == IN_TASK)) {
        cpu->sent = (uint64_t)packet;
        cpu->sent_device = (uint64_t)packet->dev;
        cpu->sender = (uint64_t)current;
    }
    return 0;
}

SEC("tp_btf/netif_receive_skb")
int BPF_PROG(on_packet_delivered, struct sk_buff *packet)
{
    struct cpu *cpu = this_cpu();
    if (!cpu)
        return 0;
    cpu->delivering = 0;
    if (cpu->sent != (uint64_t)packet)
        return 0;
    if (cpu->sent_device == (uint64_t)packet->dev && cpu->sender == bpf_get_current_task())
        cpu->delivering = cpu->sent;
    cpu->sent = 0;
    return 0;
}

SEC("tp_btf/softirq_exit")
int on_softirq_exit(void *ctx)
{
    struct cpu *cpu = this_cpu();
    if (cpu)
        cpu->delivering = 0;
    return 0;
}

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
    else if (current->pid && (context == IN_TASK || (context == IN_SOFTIRQ && cpu->delivering)))
        identify(current, &wake.waker);
    else
        wake.waker.kind = EBPF_ACTOR_INTERRUPT;
    wake.is_by_signal = is_interrupted(task);
    if (waited_ns < WAKER_STACK_WAIT_NS || !find_thread(wake.waker.tid) ||
        !send_with_stack(ctx, &wake))
        (void)send(ctx, &notices, &wake, sizeof wake);
    return 0;
}
