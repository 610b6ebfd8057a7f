/* What differs between x86-64 and aarch64. */
#pragma once

#include "state.h"

#ifdef __TARGET_ARCH_x86

#define USER_PC ip
#define FRAME_POINTER bp
#define HAS_KNOWN_STACKS true
#define THREAD_POINTER thread.fsbase
#define SELF_INTERRUPT "tp_btf/irq_work_entry"
#define USER_CS_64 0x33

static __always_inline uint32_t preempt_count(struct cpu *cpu, struct task_struct *current)
{
    uint32_t count;
    void *address = per_cpu_variable(cpu, current, setup.preempt_count_offset);
    return bpf_probe_read_kernel(&count, sizeof count, address) ? 0xff0000 : count;
}

static __always_inline void publish(uint64_t *head, uint64_t value)
{
    barrier();
    *(volatile uint64_t *)head = value;
}

static __always_inline void read_syscall(struct pt_regs *regs, struct ebpf_resume *resume)
{
    resume->syscall = (uint16_t)BPF_CORE_READ(regs, cs) == USER_CS_64 ? (int)regs->orig_ax : -1;
    resume->arguments[0] = regs->di;
    resume->arguments[1] = regs->si;
    resume->arguments[2] = regs->dx;
    resume->arguments[3] = regs->r10;
    resume->arguments[4] = regs->r8;
    resume->arguments[5] = regs->r9;
}

#else

#define USER_PC pc
#define FRAME_POINTER regs[29]
#define HAS_KNOWN_STACKS false /* Return addresses have no fixed place in a frame. */
#define THREAD_POINTER thread.uw.tp_value
#define SELF_INTERRUPT "tp_btf/ipi_entry"
#define PSR_MODE32_BIT 0x10

static __always_inline uint32_t preempt_count(struct cpu *cpu, struct task_struct *current)
{
    return current->thread_info.preempt_count;
}

/* An exchange is the only barrier that eBPF has. */
static __always_inline void publish(uint64_t *head, uint64_t value)
{
    __sync_lock_test_and_set(head, value);
}

static __always_inline void read_syscall(struct pt_regs *regs, struct ebpf_resume *resume)
{
    resume->syscall = BPF_CORE_READ(regs, pstate) & PSR_MODE32_BIT ? -1 : regs->syscallno;
    bpf_core_read(resume->arguments, sizeof resume->arguments, &regs->regs);
    resume->arguments[0] = regs->orig_x0;
}

#endif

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
