#include "analysis/stints.h"

#include "event/trigger.h"

#define MOST_LOGGED 100000

void stints_log(struct event_list *log, const struct event *event)
{
    if (log->count < MOST_LOGGED)
        vec_push(log, *event);
}

struct stints stints_of(const struct event_list *log, const struct event *trigger)
{
    struct range span = trigger_span(trigger);
    struct stints stints = {0};
    if (!trigger->trigger.goroutine) {
        vec_push(&stints, (struct stint){span, THREAD_RUNNING, trigger->thread, 0});
        return stints;
    }
    uint64_t known_ns = span.end_ns;
    if (log->count == MOST_LOGGED)
        known_ns = MAX(MIN(known_ns, vec_last(log)->time_ns), span.start_ns);
    vec_push(&stints, (struct stint){.range = {span.start_ns, known_ns}});
    vec_each (event, log) {
        uint64_t start_ns = event->time_ns - event->stint.lead_ns;
        if (event->stint.goroutine != trigger->trigger.goroutine || event->pid != trigger->pid ||
            event->stint.trigger != trigger->trigger.index || start_ns >= known_ns)
            continue;
        struct range *last = &vec_last(&stints)->range;
        last->end_ns = start_ns = MAX(start_ns, last->start_ns);
        stints.count -= last->start_ns == start_ns;
        enum thread_state state = event->stint.state;
        vec_push(&stints, (struct stint){{start_ns, known_ns},
                                         state,
                                         state == THREAD_RUNNING ? event->thread : 0,
                                         event->stack});
    }
    if (known_ns < span.end_ns)
        vec_push(&stints, (struct stint){.range = {known_ns, span.end_ns}});
    return stints;
}
