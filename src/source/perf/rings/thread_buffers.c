#include <errno.h>

#include "base/units.h"
#include "source/perf/collector.h"

/* Past this many, untraced threads are counted, and named only among the recording's events. */
#define MAX_NAMED 8

static void close_buffer(struct collector *collector, pid_t tid, struct event_set *events)
{
    struct ring_set *ring_set = &collector->ring_sets[RINGS_SAMPLES];
    for (size_t i = ring_set->rings.count; i--;)
        if (ring_set->rings.items[i].tid == tid)
            ring_set_unmap(ring_set, i);
    vec_each (event, &events->events)
        map_remove(&ring_set->layouts, event->id);
    collector->events[RINGS_SAMPLES].lost_by_closed += event_set_lost(events);
    event_set_close(events);
    buffer_budget_return_thread(&collector->budget, tid);
}

/* All buffers have one size, so it can change only while there is none. */
static bool shrink(struct collector *collector)
{
    struct buffer_budget *budget = &collector->budget;
    if (collector->options->buffers.size_bytes || budget->used_bytes ||
        budget->size_bytes <= plan_smallest_buffer(collector->options->stack_size))
        return false;
    budget->size_bytes /= 2;
    return true;
}

/* Leaves ENOMEM if there is too little locked memory. */
static int open_buffer(struct collector *collector, pid_t tid, struct event_set *events,
                       bool before_exec, struct error *err)
{
    const struct buffer_budget *budget = &collector->budget;
    errno = 0;
    if (!buffer_budget_take_thread(&collector->budget, tid))
        return error_set(err, "a buffer of %s would pass the %s of %s",
                         format_size(budget->size_bytes).text, budget->words.limit_option,
                         format_size(budget->limit_bytes).text);
    struct ring_set *ring_set = &collector->ring_sets[RINGS_SAMPLES];
    vec_push(&ring_set->rings,
             (struct perf_ring){.cpu = -1, .tid = tid, .fd = -1, .ring_set = ring_set});
    const struct sampled_event *failed = NULL;
    if (attach_sampled_events(collector, events, (struct event_target){.id = tid},
                              vec_last(&ring_set->rings), before_exec, &failed) == 0)
        return 0;
    int cause = errno;
    if (failed)
        sampled_event_explain(failed, err);
    else
        plan_explain_memlock(budget->size_bytes, err);
    close_buffer(collector, tid, events);
    errno = failed || cause != EPERM ? cause : ENOMEM;
    return -1;
}

int thread_buffers_add(struct collector *collector, pid_t tid, bool before_exec, struct error *err)
{
    struct event_set *events = must_calloc(1, sizeof *events);
    map_set_pointer(&collector->thread_events, (uint32_t)tid, events);
    uint64_t wanted_bytes = collector->budget.size_bytes;
    while (open_buffer(collector, tid, events, before_exec, err) < 0)
        if (errno != ENOMEM || !shrink(collector))
            return -1;
    if (collector->budget.size_bytes < wanted_bytes)
        source_note(collector->host,
                    "the limit on locked memory (memlock) shrank each thread's buffer to %s, so "
                    "samples may be lost; raise it (ulimit -l) or lower --stack-size",
                    format_size(collector->budget.size_bytes).text);
    return 0;
}

static void report_untraced(struct collector *collector, const struct task *task,
                            const struct error *why)
{
    if (++collector->untraced_count <= MAX_NAMED)
        source_note(collector->host, "thread %d (%s) is untraced, and gets no samples: %s",
                    task->tid, task->name, why->text);
    struct event event = task_event(task, EVENT_LOSS, 0);
    event.loss.reason = "threads untraced for lack of a buffer";
    event.loss.count = 1;
    vec_push(&collector->untraced, event);
}

void thread_buffers_send_untraced(struct collector *collector, uint64_t now_ns)
{
    vec_each (event, &collector->untraced) {
        event->time_ns = now_ns;
        sink_send(collector->host->sink, event);
    }
    collector->untraced.count = 0;
}

void thread_buffers_update(struct collector *collector)
{
    struct pid_list tids = collector->ended;
    collector->ended = (struct pid_list){0};
    map_each (entry, &collector->thread_events)
        if (!tasks_find(collector->tasks, (pid_t)entry->key))
            vec_push(&tids, (pid_t)entry->key);
    vec_each (tid, &tids) {
        struct event_set *events = map_pointer(&collector->thread_events, (uint32_t)*tid);
        if (!events)
            continue;
        close_buffer(collector, *tid, events);
        map_remove(&collector->thread_events, (uint32_t)*tid);
        free(events);
    }
    tids.count = 0;
    map_each (entry, &collector->tasks->threads)
        if (!((const struct task *)entry->pointer)->is_ignored &&
            !map_pointer(&collector->thread_events, entry->key))
            vec_push(&tids, (pid_t)entry->key);
    pid_list_sort(&tids); /* Older threads have the first claim. */
    vec_each (tid, &tids) {
        struct error why;
        if (thread_buffers_add(collector, *tid, false, &why) < 0 && errno != ESRCH)
            report_untraced(collector, tasks_find(collector->tasks, *tid), &why);
    }
    vec_free(&tids);
}

uint64_t thread_buffers_lost(const struct collector *collector)
{
    uint64_t total = 0;
    map_each (entry, &collector->thread_events)
        total += event_set_lost(entry->pointer);
    return total;
}

void thread_buffers_free(struct collector *collector)
{
    map_each (entry, &collector->thread_events) {
        close_buffer(collector, (pid_t)entry->key, entry->pointer);
        free(entry->pointer);
    }
    map_free(&collector->thread_events);
    vec_free(&collector->ended);
    vec_free(&collector->untraced);
}
