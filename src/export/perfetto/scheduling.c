#include "export/perfetto/scheduling.h"

#define DEFAULT_PRIORITY 120

/* The task states of Linux 4.4, which Perfetto assumes of a trace that names no kernel. */
static const uint32_t task_states[THREAD_STATE_END] = {
    [THREAD_PREEMPTED] = 0x800,
    [THREAD_BLOCKED] = 0x1,
    [THREAD_GONE] = 0x10,
};

static void put_switch(struct scheduling *scheduling, uint32_t cpu, enum thread_state leaves_as,
                       uint32_t next, uint64_t time_ns)
{
    uint32_t *running = vec_at(&scheduling->running, cpu);
    const struct thread *threads = scheduling->trace->catalog->threads.items;
    struct buffer *out = trace_begin_packet(scheduling->trace, 0);
    size_t bundle = proto_begin(out, PACKET_FTRACE_EVENTS);
    proto_uint(out, BUNDLE_CPU, cpu);
    size_t event = proto_begin(out, BUNDLE_EVENT);
    proto_uint(out, FTRACE_TIMESTAMP, time_ns);
    proto_uint(out, FTRACE_PID, (uint32_t)threads[*running].tid);
    size_t change = proto_begin(out, FTRACE_SCHED_SWITCH);
    proto_string(out, SWITCH_PREV_COMM, *running ? threads[*running].name : "swapper");
    proto_uint(out, SWITCH_PREV_PID, (uint32_t)threads[*running].tid);
    proto_uint(out, SWITCH_PREV_PRIO, DEFAULT_PRIORITY);
    proto_uint(out, SWITCH_PREV_STATE, task_states[leaves_as]);
    proto_string(out, SWITCH_NEXT_COMM, next ? threads[next].name : "swapper");
    proto_uint(out, SWITCH_NEXT_PID, (uint32_t)threads[next].tid);
    proto_uint(out, SWITCH_NEXT_PRIO, DEFAULT_PRIORITY);
    proto_end(out, change);
    proto_end(out, event);
    trace_end_message(scheduling->trace, bundle);

    *vec_at(&scheduling->cpus, *running) = 0;
    *vec_at(&scheduling->cpus, next) = cpu + 1;
    *running = next;
}

void scheduling_add(struct scheduling *scheduling, const struct event *event)
{
    uint32_t on = *vec_at(&scheduling->cpus, event->thread);
    if (on) {
        put_switch(scheduling, on - 1, event->state, 0, event->time_ns);
    } else if (state_is_wait(event->state) || event->state == THREAD_GONE) {
        /* Only leaving a CPU can give a thread such a state, so it visits one for no time. */
        uint32_t displaced = *vec_at(&scheduling->running, event->cpu);
        put_switch(scheduling, event->cpu, THREAD_RUNNING, event->thread, event->time_ns);
        put_switch(scheduling, event->cpu, event->state, displaced, event->time_ns);
    }
    if (event->state == THREAD_RUNNING)
        put_switch(scheduling, event->cpu, THREAD_RUNNING, event->thread, event->time_ns);
}

void scheduling_finish(struct scheduling *scheduling, uint64_t end_ns)
{
    for (uint32_t cpu = 0; cpu < scheduling->running.count; cpu++)
        if (scheduling->running.items[cpu])
            put_switch(scheduling, cpu, THREAD_RUNNING, 0, end_ns);
    vec_free(&scheduling->running);
    vec_free(&scheduling->cpus);
}
