#include "source/perf/breakpoints/point_spans.h"

struct thread_span {
    struct span span;
    struct site *begin; /* Retained while the span is open. */
    bool has_left_function;
    uint32_t hit_count; /* In this tick. */
};

static uint64_t thread_key(size_t trigger, pid_t tid)
{
    return map_pair((uint32_t)trigger, (uint32_t)tid);
}

static void cut(struct thread_span *thread, uint64_t time_ns)
{
    span_cut(&thread->span, time_ns);
    if (thread->begin)
        site_release(thread->begin);
    thread->begin = NULL;
    thread->has_left_function = false;
}

void point_spans_free(struct point_spans *spans)
{
    map_each (entry, &spans->threads) {
        struct thread_span *thread = entry->pointer;
        if (thread->begin)
            site_release(thread->begin);
    }
    map_free_objects(&spans->threads);
}

/* A thread that has been off the CPU since the last tick cannot have had a hit. */
static bool may_have_lost_hits(const struct point_spans *spans, const struct span *span)
{
    const struct function_trigger *trigger = &spans->breakpoints->triggers[span->trigger];
    if (!trigger->is_off && MAX(spans->blind_until_ns, trigger->on_since_ns) <= spans->ticked_ns)
        return false;
    const struct task *task = tasks_find(spans->breakpoints->tasks, span->tid);
    return !task || !state_is_wait(task->state) || task->since_ns > spans->ticked_ns;
}

static void abandon(struct thread_span *thread, uint64_t time_ns)
{
    thread->span.is_whole = false;
    cut(thread, time_ns);
}

struct span *point_spans_hit(struct point_spans *spans, const struct task *task, struct site *site,
                             uint64_t time_ns)
{
    struct thread_span *thread =
        map_object(&spans->threads, thread_key(site->trigger, task->tid), sizeof *thread);
    thread->hit_count++;
    spans->most_hits[site->trigger] = MAX(spans->most_hits[site->trigger], thread->hit_count);
    const struct trigger_spec *spec = &spans->breakpoints->config->triggers.items[site->trigger];
    bool is_end = site->role == SITE_END || strcmp(spec->begin, spec->end) == 0;
    if (is_end && thread->begin && !may_have_lost_hits(spans, &thread->span)) {
        thread->begin->holds_whole_span &= !thread->has_left_function;
        span_end(&thread->span, time_ns);
    }
    abandon(thread, time_ns);
    if (site->role == SITE_END)
        return NULL;
    thread->span = span_begin(spans->breakpoints->host->triggers, site->trigger, task->process->pid,
                              task->tid, time_ns);
    thread->begin = site;
    site->references++;
    return &thread->span;
}

static bool is_outside(const struct site *site, const struct raw_stack *stack)
{
    for (uint32_t i = 0; i < stack->depth; i++)
        if (stack->frames[i].module == site->reach.module &&
            function_reach_has(&site->reach, site->reach.module, stack->frames[i].address))
            return false;
    return stack->complete && stack->depth && !stack->frames[stack->depth - 1].module->is_kernel;
}

void point_spans_observe(struct point_spans *spans, const struct event *event)
{
    bool is_gone = event->type == EVENT_STATE && event->state.state == THREAD_GONE;
    for (size_t i = 0; (is_gone || event->raw_stack) && spans->threads.count &&
                       i < spans->breakpoints->config->triggers.count;
         i++) {
        struct thread_span *thread = map_pointer(&spans->threads, thread_key(i, event->tid));
        if (thread && is_gone) {
            abandon(thread, event->time_ns);
            map_remove(&spans->threads, thread_key(i, event->tid));
            free(thread);
        } else if (thread && thread->begin && thread->begin->holds_whole_span &&
                   is_outside(thread->begin, event->raw_stack)) {
            thread->has_left_function = true;
            if (thread->span.has_fired)
                abandon(thread, event->time_ns);
        }
    }
}

static bool is_in_process(const struct point_spans *spans, const struct thread_span *thread)
{
    const struct site_list *sites = breakpoints_in(spans->breakpoints, thread->span.pid);
    for (size_t i = 0; sites && i < sites->count; i++)
        if (sites->items[i] == thread->begin)
            return true;
    return false;
}

void point_spans_tick(struct point_spans *spans, uint64_t now_ns)
{
    map_each (entry, &spans->threads) {
        struct thread_span *thread = entry->pointer;
        thread->hit_count = 0;
        if (!thread->begin)
            continue;
        if (may_have_lost_hits(spans, &thread->span) || !is_in_process(spans, thread))
            abandon(thread, now_ns);
        else if (!thread->has_left_function)
            span_extend(&thread->span, now_ns, NULL);
    }
    spans->ticked_ns = now_ns;
}
