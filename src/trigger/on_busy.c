#include "trigger/triggers.h"

/* A thread is busy while it runs or waits for a CPU. */
static void observe(struct thread_spans *spans, const struct event *event)
{
    if (event->type != EVENT_STATE)
        return;
    if (event->state.state == THREAD_RUNNING || event->state.state == THREAD_PREEMPTED)
        thread_span_begin(spans, event);
    else
        thread_span_end(spans, event);
}

static char *describe(const struct trigger_spec *spec, pid_t tid)
{
    return must_format("thread %d went %s without sleeping", tid, trigger_limit_text(spec).text);
}

const struct trigger_type on_busy = {
    .option = "on-busy",
    .help = "Save when a thread goes that long without sleeping",
    .subject = SUBJECT_THREAD,
    .describe = describe,
    .observe = observe,
};
