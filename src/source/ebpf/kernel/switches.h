/* Follows threads on and off the CPUs, and chooses which of their waits get a stack. */
#pragma once

#include "known_stacks.h"
#include "stacks.h"
#include "switch_log.h"
#include "threads.h"
#include "turns.h"

/* A thread is busy while it leaves the CPU more than once a millisecond, after a first 200 times.
 * It stays so for 50 ms after it has calmed down. */
#define SWITCH_DEBT_NS MILLISECOND
#define ALLOWED_DEBT_NS (200 * MILLISECOND)
#define LARGEST_DEBT_NS (250 * MILLISECOND)

/* Many threads that are each calm can keep a CPU busy too. It takes 500 stacks a second for waits
 * that may prove short, after a first 400. */
#define STACK_DEBT_NS (2 * MILLISECOND)
#define ALLOWED_STACK_DEBT_NS (800 * MILLISECOND)

static __always_inline uint64_t inode_of(struct task_struct *task, uint32_t fd)
{
    struct fdtable *table = task->files->fdt;
    struct file *file = NULL;
    if (fd < table->max_fds)
        bpf_probe_read_kernel(&file, sizeof file, BPF_CORE_READ(table, fd) + fd);
    return file ? BPF_CORE_READ(file, f_inode, i_ino) : 0;
}

/* A stack costs half as much now as at the end of the wait, so a thread whose waits have been long
 * gives one however busy it is. */
static __always_inline bool wants_stack(struct cpu *cpu, struct ebpf_thread *thread,
                                        uint64_t now_ns)
{
    uint64_t debt_ns =
        (thread->paid_at_ns > now_ns ? thread->paid_at_ns - now_ns : 0) + SWITCH_DEBT_NS;
    thread->paid_at_ns = now_ns + (debt_ns < LARGEST_DEBT_NS ? debt_ns : LARGEST_DEBT_NS);
    thread->is_busy = debt_ns > ALLOWED_DEBT_NS || cpu->paid_at_ns > now_ns + ALLOWED_STACK_DEBT_NS;
    thread->left_ns = now_ns;
    bool is_long_likely = (thread->long_waits & 3) == 3;
    if (!thread->is_busy && !is_long_likely)
        cpu->paid_at_ns = (cpu->paid_at_ns > now_ns ? cpu->paid_at_ns : now_ns) + STACK_DEBT_NS;
    return !thread->is_busy || is_long_likely;
}

/* A switch is logged with a later time than the records that tell of it, and that is returned. */
static __always_inline uint64_t leave(void *ctx, struct cpu *cpu, struct ebpf_thread *thread,
                                      uint32_t tid, uint16_t misc, uint64_t now_ns)
{
    struct ebpf_stack stack = {EBPF_SWITCH_OUT, tid};
    uint32_t known = 0;
    thread->has_stack = wants_stack(cpu, thread, now_ns);
    bool may_be_known = HAS_KNOWN_STACKS && thread->has_stack && setup.logged_cpus &&
                        !(misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) && !runs_python();
    if (may_be_known)
        known = find_known_stack(ctx, cpu);
    if (thread->has_stack && !known) {
        thread->has_stack =
            may_be_known ? send_unknown_stack(ctx, cpu, tid) : send_with_stack(ctx, &stack);
        now_ns = bpf_ktime_get_ns();
    }
    log_switch(tid, misc, now_ns, known);
    return now_ns;
}

/* The thread's stack cannot be copied yet, since the CPU is still in the address space of the one
 * before. So it is copied at the end of the switch. Where that has no tracepoint, a write to the
 * doorbell makes perf interrupt this CPU. Interrupts are off until the switch is complete, so that
 * one arrives in the thread, while it is still inside its wait. */
static __always_inline void end_long_wait(void *ctx, struct cpu *cpu, struct ebpf_thread *thread,
                                          struct task_struct *task, uint32_t tid, uint64_t now_ns)
{
    struct ebpf_resume *resume = &cpu->resume;
    struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);
    resume->kind = EBPF_RESUME;
    resume->tid = tid;
    read_syscall(regs, resume);
    resume->inode = inode_of(task, resume->arguments[0]);
    resume->stack_follows =
        !thread->has_stack && (setup.sees_switch_end || send(ctx, &doorbells, &tid, sizeof tid));
    if (resume->stack_follows) {
        cpu->owed_tid = tid;
        cpu->owed_pc = BPF_CORE_READ(regs, USER_PC);
        cpu->owed_sp = BPF_CORE_READ(regs, sp);
    }
    resume->runnable_for_ns = thread->state == STATE_RUNNABLE ? now_ns - thread->runnable_ns : 0;
    resume->crowd = EBPF_CROWD_UNKNOWN;
    if (resume->runnable_for_ns >= EBPF_LONG_WAIT_NS && thread->throttled_ns == throttled_ns(task))
        find_crowd(thread, now_ns);
    (void)send(ctx, &notices, resume, sizeof *resume);
}

static __always_inline void arrive(void *ctx, struct cpu *cpu, struct task_struct *task,
                                   uint64_t now_ns)
{
    uint32_t tid = tid_of(task);
    cpu->running = (uint64_t)task;
    cpu->known_pid = task->pid;
    cpu->known_tid = tid;
    struct ebpf_thread *thread = find_thread(tid);
    if (!thread)
        return;
    bool is_long = now_ns - thread->left_ns >= EBPF_LONG_WAIT_NS;
    thread->long_waits = thread->long_waits << 1 | is_long;
    if (is_long) {
        end_long_wait(ctx, cpu, thread, task, tid, now_ns);
        now_ns = bpf_ktime_get_ns();
    }
    thread->state = STATE_RUNNING;
    log_switch(tid, 0, now_ns, 0);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool is_preempted, struct task_struct *prev, struct task_struct *next)
{
    struct cpu *cpu = this_cpu();
    if (!cpu)
        return 0;
    /* A thread that has ended may have lost its id in the namespace already. */
    uint32_t tid = our_level && cpu->known_pid == prev->pid ? cpu->known_tid : tid_of(prev);
    uint64_t now_ns = bpf_ktime_get_ns();
    end_turn(cpu, prev, tid, now_ns);
    cpu->running_since_ns = now_ns;
    cpu->owed_tid = 0;

    struct ebpf_thread *thread = find_thread(tid);
    if (thread && prev->__state == TASK_DEAD) {
        forget_dead(prev, tid);
    } else if (thread) {
        uint16_t misc = PERF_RECORD_MISC_SWITCH_OUT;
        if (is_preempted || !prev->__state) {
            misc |= PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
            make_runnable(thread, prev, now_ns);
        } else if (prev->__state & TASK_WAKING) {
            make_runnable(thread, prev, now_ns);
        } else {
            thread->state = STATE_BLOCKED;
        }
        now_ns = leave(ctx, cpu, thread, tid, misc, now_ns);
    }
    arrive(ctx, cpu, next, now_ns);
    return 0;
}

static __always_inline void send_late_stack(void *ctx, struct cpu *cpu)
{
    struct ebpf_stack stack = {EBPF_LATE_STACK, cpu->owed_tid};
    cpu->owed_tid = 0;
    /* If an interrupt is late, the thread may have left its wait. */
    struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf());
    if (BPF_CORE_READ(regs, USER_PC) == cpu->owed_pc && BPF_CORE_READ(regs, sp) == cpu->owed_sp)
        (void)send_with_stack(ctx, &stack);
}

/* Only one of these two is loaded. The first also makes up for a switch that on_switch() was not
 * run for, which would leave a running thread in its wait. */
SEC("tp_btf/sched_exit_tp")
int on_switch_end(void *ctx)
{
    struct task_struct *current = bpf_get_current_task_btf();
    struct cpu *cpu = this_cpu();
    if (cpu && cpu->running != (uint64_t)current) {
        cpu->running_since_ns = bpf_ktime_get_ns();
        arrive(ctx, cpu, current, cpu->running_since_ns);
    }
    if (cpu && cpu->owed_tid)
        send_late_stack(ctx, cpu);
    return 0;
}

SEC(SELF_INTERRUPT)
int on_self_interrupt(void *ctx)
{
    struct cpu *cpu = this_cpu();
    if (cpu && cpu->owed_tid)
        send_late_stack(ctx, cpu);
    return 0;
}
