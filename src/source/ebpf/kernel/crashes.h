/* Sends the stack of a thread that a signal is about to kill. */
#pragma once

#include "stacks.h"

SEC("tp_btf/signal_deliver")
int BPF_PROG(on_signal, int signal, void *info, struct k_sigaction *action)
{
    if (signal >= 32 || !(CRASH_SIGNALS >> signal & 1) || BPF_CORE_READ(action, sa.sa_handler))
        return 0;
    struct ebpf_stack crash = {EBPF_CRASH, tid_of(bpf_get_current_task_btf()), signal};
    if (find_thread(crash.tid) && !send_with_stack(ctx, &crash))
        (void)send(ctx, &notices, &crash, sizeof crash);
    return 0;
}
