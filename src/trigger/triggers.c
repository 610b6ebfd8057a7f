#include "trigger/triggers.h"

#include "base/map.h"
#include "base/units.h"

/* A span may be said to have begun this much earlier than is sure, plus half the limit. */
#define LONGEST_GUESS_NS (10 * MILLISECOND)

struct thread_spans {
    struct triggers *triggers;
    size_t trigger;
    struct map open; /* By tid: a struct span. */
};

struct triggers {
    const struct trigger_list *list;
    struct sink sink;
    struct note_sink notes;
    uint64_t began_ns, sampling_period_ns;
    bool is_exact[MAX_TRIGGERS];
    struct thread_spans threads[MAX_TRIGGERS];
};

struct triggers *triggers_new(const struct trigger_list *list, struct sink sink,
                              struct note_sink notes)
{
    struct triggers *triggers = must_calloc(1, sizeof *triggers);
    *triggers = (struct triggers){.list = list, .sink = sink, .notes = notes};
    for (size_t i = 0; i < list->count; i++)
        triggers->threads[i] = (struct thread_spans){.triggers = triggers, .trigger = i};
    return triggers;
}

void triggers_free(struct triggers *triggers)
{
    for (size_t i = 0; triggers && i < triggers->list->count; i++) {
        const char *never_seen = triggers->list->items[i].type->never_seen;
        if (never_seen && triggers->began_ns && !triggers->is_exact[i])
            note_send(triggers->notes, "%s", never_seen);
        map_free_objects(&triggers->threads[i].open);
    }
    free(triggers);
}

void triggers_set_exact(struct triggers *triggers, size_t trigger)
{
    triggers->is_exact[trigger] = true;
}

bool triggers_is_exact(const struct triggers *triggers, size_t trigger)
{
    return triggers->is_exact[trigger];
}

void triggers_set_sampling_period(struct triggers *triggers, uint64_t period_ns)
{
    triggers->sampling_period_ns = period_ns;
}

uint64_t triggers_sampling_period_ns(const struct triggers *triggers)
{
    return triggers->sampling_period_ns;
}

/* The margin lets 1ms pass at 999 Hz. */
bool triggers_is_too_short_to_sample(const struct triggers *triggers, size_t trigger)
{
    const struct trigger_spec *spec = &triggers->list->items[trigger];
    return spec->type->subject == SUBJECT_CALL &&
           spec->limit_ns < triggers->sampling_period_ns * 9 / 10;
}

bool triggers_takes_samples(const struct triggers *triggers, size_t trigger)
{
    return !triggers->is_exact[trigger] && !triggers_is_too_short_to_sample(triggers, trigger);
}

struct span span_begin(struct triggers *triggers, size_t trigger, pid_t pid, pid_t tid,
                       uint64_t start_ns)
{
    triggers_set_exact(triggers, trigger);
    return (struct span){triggers, trigger, pid, tid, start_ns, start_ns, .is_sampled = false};
}

struct span span_begin_sampled(struct triggers *triggers, size_t trigger, pid_t pid, pid_t tid,
                               uint64_t start_ns, uint64_t sure_ns)
{
    return (struct span){triggers, trigger, pid, tid, start_ns, sure_ns, .is_sampled = true};
}

static const struct trigger_spec *spec_of(const struct span *span)
{
    return &span->triggers->list->items[span->trigger];
}

static struct event event_of(const struct span *span, enum event_type type, uint64_t time_ns)
{
    return (struct event){.type = type,
                          .pid = span->pid,
                          .tid = span->tid,
                          .time_ns = time_ns,
                          .trigger.index = span->trigger};
}

/* The event is dated when the span passed its limit, however late that became known. */
static void fire(struct span *span, const struct raw_stack *stack, struct args args)
{
    const struct trigger_spec *spec = spec_of(span);
    span->has_fired = true;
    span->start_ns =
        MAX(span->start_ns, minus(span->sure_ns, LONGEST_GUESS_NS + spec->limit_ns / 2));
    struct event event = event_of(span, EVENT_TRIGGER, span->start_ns + spec->limit_ns);
    event.raw_stack = stack;
    event.trigger.name = trigger_zone_name(spec) ?: spec->name;
    event.trigger.kind = trigger_type_kind(spec->type);
    event.trigger.lead_ns = spec->limit_ns;
    event.trigger.args = args;
    sink_send(span->triggers->sink, &event);
}

void span_extend(struct span *span, uint64_t time_ns, const struct raw_stack *stack)
{
    if (span_is_open(span) && !span->has_fired &&
        minus(time_ns, span->sure_ns) >= spec_of(span)->limit_ns &&
        (!span->is_sampled || triggers_takes_samples(span->triggers, span->trigger)))
        fire(span, stack, (struct args){0});
}

void span_cut(struct span *span, uint64_t time_ns)
{
    if (span->has_fired) {
        uint64_t fired_ns = span->start_ns + spec_of(span)->limit_ns;
        struct event end = event_of(span, EVENT_TRIGGER_END, MAX(time_ns, fired_ns));
        sink_send(span->triggers->sink, &end);
    }
    *span = (struct span){0};
}

void span_end(struct span *span, uint64_t time_ns)
{
    span_extend(span, time_ns, NULL);
    span_cut(span, time_ns);
}

void span_hit(struct span *span, const struct raw_stack *stack, struct args args)
{
    fire(span, stack, args);
    span_cut(span, span->start_ns);
}

void thread_span_begin(struct thread_spans *spans, const struct event *event)
{
    if (map_pointer(&spans->open, (uint32_t)event->tid))
        return;
    struct span *span = must_calloc(1, sizeof *span);
    *span = span_begin(spans->triggers, spans->trigger, event->pid, event->tid,
                       MAX(event->time_ns, spans->triggers->began_ns));
    map_set_pointer(&spans->open, (uint32_t)event->tid, span);
}

void thread_span_end(struct thread_spans *spans, const struct event *event)
{
    struct span *span = map_pointer(&spans->open, (uint32_t)event->tid);
    if (!span)
        return;
    if (spans->triggers->began_ns)
        span_end(span, event->time_ns);
    map_remove(&spans->open, (uint32_t)event->tid);
    free(span);
}

void triggers_start(struct triggers *triggers, uint64_t time_ns)
{
    triggers->began_ns = time_ns;
    for (size_t i = 0; i < triggers->list->count; i++) {
        map_each (entry, &triggers->threads[i].open) {
            struct span *span = entry->pointer;
            if (!span->has_fired)
                span->start_ns = span->sure_ns = MAX(span->start_ns, time_ns);
        }
    }
}

void triggers_observe(struct triggers *triggers, const struct event *event)
{
    for (size_t i = 0; i < triggers->list->count; i++) {
        const struct trigger_type *type = triggers->list->items[i].type;
        if (!type->observe)
            continue;
        type->observe(&triggers->threads[i], event);
        if (event->type == EVENT_STATE && event->state.state == THREAD_GONE)
            thread_span_end(&triggers->threads[i], event);
    }
}

void triggers_tick(struct triggers *triggers, uint64_t now_ns)
{
    for (size_t i = 0; triggers->began_ns && i < triggers->list->count; i++)
        map_each (entry, &triggers->threads[i].open)
            span_extend(entry->pointer, now_ns, NULL);
}
