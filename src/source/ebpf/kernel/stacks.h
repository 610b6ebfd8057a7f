/* Sends a record together with the current thread's stack. */
#pragma once

#include "python.h"

/* The index of this CPU's smallest event that copies all of the current thread's stack. The C
 * libraries put a thread's own data just above its stack, and the kernel knows where the main
 * thread's begins. Any other stack is far from both, and gets the largest. */
static __noinline uint64_t choose_stack_event(void)
{
    struct task_struct *current = bpf_get_current_task_btf();
    struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(current);
    uint64_t sp = BPF_CORE_READ(regs, sp);
    uint64_t to_data = BPF_CORE_READ(current, THREAD_POINTER) - sp;
    uint64_t to_start = BPF_CORE_READ(current, mm, start_stack) - sp;
    uint64_t depth = to_data < to_start ? to_data : to_start, halvings = 0;
    while (halvings < EBPF_STACK_SIZES - 1 && depth < setup.stack_size >> (halvings + 1))
        halvings++;
    return bpf_get_smp_processor_id() * EBPF_STACK_SIZES + halvings;
}

#define send_with_stack(ctx, record) \
    send_with_frames(ctx, &stacks, choose_stack_event() & 0xffffff, record, sizeof *(record), false)
