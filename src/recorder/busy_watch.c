#include "recorder/busy_watch.h"

#include "base/units.h"
#include "base/vec.h"

struct awake {
    pid_t pid, tid;
    uint64_t since_ns;
    bool has_fired;
};

static void check(const struct busy_watch *watch, struct awake *thread, uint64_t now_ns)
{
    uint64_t start_ns = MAX(thread->since_ns, watch->from_ns);
    if (thread->has_fired ||
        minus(now_ns, start_ns) < watch->triggers->items[watch->index].threshold_ns)
        return;
    thread->has_fired = true;
    struct event event =
        trigger_event(watch->triggers, watch->index, thread->pid, thread->tid, start_ns);
    sink_send(watch->sink, &event);
}

void busy_watch_observe(struct busy_watch *watch, const struct event *event)
{
    if (event->type != EVENT_STATE)
        return;
    struct awake *thread = map_pointer(&watch->awake, (uint32_t)event->tid);
    bool is_awake = event->state.state == THREAD_RUNNING || event->state.state == THREAD_PREEMPTED;
    if (is_awake && !thread) {
        thread = must_calloc(1, sizeof *thread);
        *thread = (struct awake){.pid = event->pid, .tid = event->tid, .since_ns = event->time_ns};
        map_set_pointer(&watch->awake, (uint32_t)event->tid, thread);
    } else if (!is_awake && thread) {
        check(watch, thread, event->time_ns);
        struct event end =
            trigger_end_event(watch->index, thread->pid, thread->tid, event->time_ns);
        if (thread->has_fired)
            sink_send(watch->sink, &end);
        map_remove(&watch->awake, (uint32_t)event->tid);
        free(thread);
    }
}

void busy_watch_tick(struct busy_watch *watch, uint64_t now_ns)
{
    map_each (entry, &watch->awake)
        check(watch, entry->pointer, now_ns);
}

void busy_watch_free(struct busy_watch *watch)
{
    map_each (entry, &watch->awake)
        free(entry->pointer);
    map_free(&watch->awake);
}
