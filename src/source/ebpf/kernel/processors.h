/* What differs between x86-64 and aarch64. */
#pragma once

#include "state.h"

#ifdef __TARGET_ARCH_x86

#define USER_PC ip
#define THREAD_POINTER thread.fsbase
#define SELF_INTERRUPT "tp_btf/irq_work_entry"
#define USER_CS_64 0x33

/* Few kernels list per-CPU variables among their symbols, but all have their offsets in BTF, and a
 * running task leads to its CPU's run queue, which is one of them. */
static __always_inline uint32_t preempt_count(struct cpu *cpu, struct task_struct *current)
{
    if (!cpu->preempt_count) {
        struct rq *queue = BPF_CORE_READ(current, se.cfs_rq, rq);
        if (queue && BPF_CORE_READ(queue, cpu) == bpf_get_smp_processor_id())
            cpu->preempt_count = (uint64_t)queue + setup.preempt_count_offset;
    }
    uint32_t count;
    return bpf_probe_read_kernel(&count, sizeof count, (void *)cpu->preempt_count) ? 0xff0000
                                                                                   : count;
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
#define THREAD_POINTER thread.uw.tp_value
#define SELF_INTERRUPT "tp_btf/ipi_entry"
#define PSR_MODE32_BIT 0x10

static __always_inline uint32_t preempt_count(struct cpu *cpu, struct task_struct *current)
{
    return BPF_CORE_READ(current, thread_info.preempt_count);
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
