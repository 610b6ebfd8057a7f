#include "export/perfetto/scheduling.h"

#define DEFAULT_PRIORITY 120

/* The task states of Linux 4.4, which Perfetto assumes of a trace that names no kernel. */
static const uint32_t task_states[THREAD_STATE_END] = {
    [THREAD_PREEMPTED] = 0x800,
    [THREAD_BLOCKED] = 0x1,
    [THREAD_GONE] = 0x10,
};

struct ftrace_event {
    size_t bundle, event, body;
};

/* `tid` is the thread that was running. */
static struct ftrace_event begin_ftrace(struct trace *trace, uint32_t cpu, pid_t tid,
                                        uint64_t time_ns, uint32_t field)
{
    struct ftrace_event open;
    struct buffer *out = trace_begin_packet(trace, 0);
    open.bundle = proto_begin(out, PACKET_FTRACE_EVENTS);
    proto_uint(out, BUNDLE_CPU, cpu);
    open.event = proto_begin(out, BUNDLE_EVENT);
    proto_uint(out, FTRACE_TIMESTAMP, time_ns);
    proto_uint(out, FTRACE_PID, (uint32_t)tid);
    open.body = proto_begin(out, field);
    return open;
}

static void end_ftrace(struct trace *trace, struct ftrace_event open)
{
    proto_end(&trace->out, open.body);
    proto_end(&trace->out, open.event);
    trace_end_message(trace, open.bundle);
}

static void put_switch(struct scheduling *scheduling, uint32_t cpu, enum thread_state leaves_as,
                       uint32_t next, uint64_t time_ns)
{
    uint32_t *running = vec_at(&scheduling->running, cpu);
    const struct thread *threads = scheduling->trace->catalog->threads.items;
    struct buffer *out = &scheduling->trace->out;
    struct ftrace_event change =
        begin_ftrace(scheduling->trace, cpu, threads[*running].tid, time_ns, FTRACE_SCHED_SWITCH);
    proto_string(out, SWITCH_PREV_COMM, *running ? threads[*running].name : "swapper");
    proto_uint(out, SWITCH_PREV_PID, (uint32_t)threads[*running].tid);
    proto_uint(out, SWITCH_PREV_PRIO, DEFAULT_PRIORITY);
    proto_uint(out, SWITCH_PREV_STATE, task_states[leaves_as]);
    proto_string(out, SWITCH_NEXT_COMM, next ? threads[next].name : "swapper");
    proto_uint(out, SWITCH_NEXT_PID, (uint32_t)threads[next].tid);
    proto_uint(out, SWITCH_NEXT_PRIO, DEFAULT_PRIORITY);
    end_ftrace(scheduling->trace, change);

    *vec_at(&scheduling->cpus, *running) = 0;
    *vec_at(&scheduling->cpus, next) = cpu + 1;
    *running = next;
}

void scheduling_add(struct scheduling *scheduling, const struct event *event)
{
    uint32_t on = *vec_at(&scheduling->cpus, event->thread);
    bool *is_woken = vec_at(&scheduling->is_woken, event->thread);
    bool is_runnable = *is_woken;
    *is_woken = false;
    if (!on && is_runnable && event->state.state == THREAD_PREEMPTED)
        return;
    if (on) {
        put_switch(scheduling, on - 1, event->state.state, 0, event->time_ns);
    } else if (state_is_wait(event->state.state) || event->state.state == THREAD_GONE) {
        /* Only leaving a CPU can give a thread such a state, so it visits one for no time. */
        uint32_t displaced = *vec_at(&scheduling->running, event->cpu);
        put_switch(scheduling, event->cpu, THREAD_RUNNING, event->thread, event->time_ns);
        put_switch(scheduling, event->cpu, event->state.state, displaced, event->time_ns);
    }
    if (event->state.state == THREAD_RUNNING)
        put_switch(scheduling, event->cpu, THREAD_RUNNING, event->thread, event->time_ns);
}

void scheduling_add_wake(struct scheduling *scheduling, const struct event *wake)
{
    struct trace *trace = scheduling->trace;
    pid_t waker = wake->wake.waker.tid;
    /* Nothing else names a waker that is outside the target. */
    if (waker && *wake->wake.waker.name &&
        trace_is_new(trace, PACKET_FTRACE_EVENTS, (uint32_t)waker)) {
        struct ftrace_event naming =
            begin_ftrace(trace, wake->cpu, waker, wake->time_ns, FTRACE_TASK_RENAME);
        proto_uint(&trace->out, RENAME_PID, (uint32_t)waker);
        proto_string(&trace->out, RENAME_NEW_COMM, wake->wake.waker.name);
        end_ftrace(trace, naming);
    }
    struct ftrace_event waking =
        begin_ftrace(trace, wake->cpu, waker, wake->time_ns, FTRACE_SCHED_WAKING);
    proto_string(&trace->out, WAKING_COMM, trace->catalog->threads.items[wake->thread].name);
    proto_uint(&trace->out, WAKING_PID, (uint32_t)wake->tid);
    proto_uint(&trace->out, WAKING_PRIO, DEFAULT_PRIORITY);
    end_ftrace(trace, waking);
    *vec_at(&scheduling->is_woken, wake->thread) = true;
}

void scheduling_finish(struct scheduling *scheduling, uint64_t end_ns)
{
    for (uint32_t cpu = 0; cpu < scheduling->running.count; cpu++)
        if (scheduling->running.items[cpu])
            put_switch(scheduling, cpu, THREAD_RUNNING, 0, end_ns);
    vec_free(&scheduling->running);
    vec_free(&scheduling->cpus);
    vec_free(&scheduling->is_woken);
}
