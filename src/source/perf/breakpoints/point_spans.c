#include "source/perf/breakpoints/point_spans.h"

/* So many pairs, and no B alone, show that each B has its A. */
#define FEWEST_PAIRS 100

struct thread_span {
    struct span span;
    struct site *begin; /* Retained while the span is open. */
    bool has_left_function;
    bool has_hit, has_ended; /* The second: its last hit was a B, and none has been missed since. */
    uint64_t missed_until_ns; /* If hits may have been missed since its last; otherwise 0. */
    uint32_t hit_count;       /* In this tick. */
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

static void abandon(struct thread_span *thread, uint64_t time_ns)
{
    thread->span.is_whole = false;
    cut(thread, time_ns);
}

void point_spans_miss(struct point_spans *spans, size_t trigger, pid_t tid, uint64_t until_ns)
{
    struct thread_span *thread =
        map_object(&spans->threads, thread_key(trigger, tid), sizeof *thread);
    thread->span.is_whole = false;
    span_cut_between(&thread->span, until_ns, UINT64_MAX);
    abandon(thread, until_ns);
    thread->missed_until_ns = until_ns;
    thread->has_ended = false;
}

/* With one point for both ends, a thread's first hit ends nothing. */
static void end_span(struct point_spans *spans, struct thread_span *thread, const struct task *task,
                     const struct site *site, uint64_t time_ns)
{
    size_t trigger = site->trigger;
    if (thread->begin) {
        thread->begin->holds_whole_span &= !thread->has_left_function;
        spans->paired_counts[trigger]++;
    } else if (thread->missed_until_ns && (site->role == SITE_END || thread->has_hit) &&
               spans->paired_counts[trigger] >= FEWEST_PAIRS && !spans->has_lone_end[trigger]) {
        thread->span = span_begin_unseen(spans->breakpoints->host->triggers, trigger,
                                         task->process->pid, task->tid, thread->missed_until_ns);
    } else {
        spans->has_lone_end[trigger] |= thread->has_ended;
    }
    span_end(&thread->span, time_ns);
}

struct span *point_spans_hit(struct point_spans *spans, const struct task *task, struct site *site,
                             uint64_t time_ns)
{
    struct thread_span *thread =
        map_object(&spans->threads, thread_key(site->trigger, task->tid), sizeof *thread);
    thread->hit_count++;
    spans->most_hits[site->trigger] = MAX(spans->most_hits[site->trigger], thread->hit_count);
    const struct trigger_spec *spec = &spans->breakpoints->config->triggers.items[site->trigger];
    if (site->role == SITE_END || strcmp(spec->begin, spec->end) == 0)
        end_span(spans, thread, task, site, time_ns);
    abandon(thread, time_ns);
    thread->has_hit = true;
    thread->has_ended = site->role == SITE_END;
    thread->missed_until_ns = 0;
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
        if (!is_in_process(spans, thread))
            abandon(thread, now_ns);
        else if (!thread->has_left_function)
            span_extend(&thread->span, now_ns, NULL);
    }
}
