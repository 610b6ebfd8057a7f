/* Writes thread states as the kernel's sched_switch events, from which Perfetto makes its own CPU
 * and thread-state tracks. A CPU that runs something outside the target shows as idle. */
#pragma once

#include "export/perfetto/trace.h"

struct scheduling {
    struct trace *trace;
    VEC(uint32_t) running; /* By CPU: the thread, or 0. */
    VEC(uint32_t) cpus;    /* By thread: one more than the CPU that it is on, or 0. */
    VEC(bool) is_woken;    /* By thread: since its last state began. */
};

/* Takes states, in order of their start. */
void scheduling_add(struct scheduling *scheduling, const struct event *event);

/* Takes wakes, in order among those. The UI shows the thread as runnable from then on. */
void scheduling_add_wake(struct scheduling *scheduling, const struct event *wake);

/* Takes every thread off its CPU, and frees the rest. */
void scheduling_finish(struct scheduling *scheduling, uint64_t end_ns);
