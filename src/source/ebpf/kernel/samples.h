/* Passes on the samples of clocks, if they fall in recorded threads. */
#pragma once

#include "python.h"

/* A thread that is born while clocks are being opened can inherit one and be given another.
 * Threads trade their copies of an event as they switch, so it is known by the original's id.
 *
 * All have one period, so the chosen clock is gone if another ticks twice without it. The newest is
 * the one to watch, since a clock is closed only when a newer one takes its place. */
static __always_inline bool is_chosen_clock(struct ebpf_thread *thread, struct perf_event *event)
{
    event = BPF_CORE_READ(event, parent) ?: event;
    uint64_t id = BPF_CORE_READ(event, id);
    if (thread->clock_id && thread->clock_round == controls.clock_round && id != thread->clock_id &&
        id != thread->rival_clock_id) {
        if (id > thread->rival_clock_id)
            thread->rival_clock_id = id;
        return false;
    }
    thread->clock_id = id;
    thread->rival_clock_id = 0;
    thread->clock_round = controls.clock_round;
    return true;
}

/* An event that follows a thread to every CPU cannot have a ring if it is inherited, so its samples
 * go to that of the CPU. So do those of a CPU's clock that fall in a recorded thread. Returning 0
 * tells perf to do no more with them. */
SEC("perf_event")
int on_sample(struct bpf_perf_event_data_kern *ctx)
{
    struct perf_event *event = BPF_CORE_READ(ctx, event);
    if ((BPF_CORE_READ(event, cpu) >= 0) != (controls.uses_cpu_clocks != 0))
        return 0;
    struct ebpf_thread *thread = find_thread(tid_of(bpf_get_current_task_btf()));
    struct ebpf_sample sample = {0};
    if (thread ? controls.uses_cpu_clocks || is_chosen_clock(thread, event)
               : !controls.uses_cpu_clocks)
        send_with_frames(ctx, &samples, BPF_F_CURRENT_CPU, &sample, sizeof sample, true);
    return 0;
}
