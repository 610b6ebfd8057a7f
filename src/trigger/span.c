/* A span from its beginning to its end: when it fires its trigger, and how its length is counted.
 */
#include "trigger/state.h"

/* The target is read for a span's details at half the limit, or at this age if that is sooner. */
#define LATEST_READ_NS (10 * MILLISECOND)

static const struct trigger_spec *spec_of(const struct span *span)
{
    return &span->triggers->list->items[span->trigger];
}

static struct trigger *trigger_of(const struct span *span)
{
    return &span->triggers->items[span->trigger];
}

static bool is_ignored(const struct span *span)
{
    return !span_is_open(span) ||
           (span->is_sampled && !triggers_takes_samples(span->triggers, span->trigger));
}

static void count_open(const struct span *span, intptr_t change)
{
    struct map *counts = &span->triggers->open_counts;
    intptr_t count = (intptr_t)map_number(counts, (uint32_t)span->first_tid) + change;
    if (count > 0)
        map_set_number(counts, (uint32_t)span->first_tid, (uintptr_t)count);
    else
        map_remove(counts, (uint32_t)span->first_tid);
}

struct span span_begin(struct triggers *triggers, size_t trigger, pid_t pid, pid_t tid,
                       uint64_t start_ns)
{
    triggers_silence_sampler(triggers, trigger);
    struct span span = {triggers, trigger, pid, tid, start_ns, start_ns, .first_tid = tid};
    span.is_whole = !triggers->items[trigger].gets_only_slow_spans;
    triggers->items[trigger].tally.count += span.is_whole;
    count_open(&span, 1);
    return span;
}

struct span span_begin_unseen(struct triggers *triggers, size_t trigger, pid_t pid, pid_t tid,
                              uint64_t start_ns)
{
    struct span span = span_begin(triggers, trigger, pid, tid, start_ns);
    triggers->items[trigger].tally.count -= span.is_whole;
    span.is_whole = false;
    span.is_open_at_start = true;
    return span;
}

struct span span_begin_sampled(struct triggers *triggers, size_t trigger, pid_t pid, pid_t tid,
                               uint64_t start_ns, uint64_t sure_ns)
{
    struct span span = {triggers, trigger, pid, tid, start_ns, sure_ns, .first_tid = tid};
    span.is_sampled = true;
    count_open(&span, 1);
    uint64_t first_stack_ns = map_number(&triggers->first_stacks, (uint32_t)tid);
    span.is_open_at_start = !first_stack_ns || sure_ns <= first_stack_ns;
    triggers->items[trigger].tally.count += !is_ignored(&span);
    return span;
}

static struct span_details *details_of(struct span *span)
{
    if (!span->details) {
        span->details = must_calloc(1, sizeof *span->details);
        map_set_pointer(&span->triggers->details, (uintptr_t)span->details, span->details);
    }
    return span->details;
}

void span_add_label(struct span *span, struct span_label label)
{
    if (span_is_open(span))
        details_add(details_of(span), label);
}

static struct event event_of(const struct span *span, enum event_type type, uint64_t time_ns)
{
    return (struct event){.type = type,
                          .pid = span->pid,
                          .tid = span->tid,
                          .time_ns = time_ns,
                          .trigger = {.index = span->trigger, .goroutine = span->goroutine}};
}

/* Of the spans like it: those in processes of the same name. NULL if they are not kept. */
static struct histogram *lengths_like(const struct span *span)
{
    return tally_lengths_of(&trigger_of(span)->tally,
                            startups_name(&span->triggers->startups, span->pid));
}

/* The event is dated when the span passed its limit, however late that became known. */
static void fire(struct span *span, const struct raw_stack *stack, struct args own)
{
    struct arg args[MAX_ARGS];
    uint32_t count = 0;
    for (; count < MIN(own.count, MAX_ARGS - MAX_LABELS - USUAL_ARGS - 3); count++)
        args[count] = own.items[count];
    if (span->may_be_several)
        args[count++] = (struct arg){.name = "calls", .text = "one or several", .kind = ARG_TEXT};
    if (span->resolution_ns)
        args[count++] = (struct arg){.name = "resolution_ns", .value = span->resolution_ns};
    /* After a gap in what is sure, the details may be those of an earlier span. */
    if (span->details && (span->sure_ns == span->start_ns || !span->details->count))
        count += details_to_args(span->details, span->open_ns, args + count);
    char buckets[USUAL_TEXT_SIZE];
    const struct histogram *lengths = lengths_like(span);
    struct usual usual = lengths ? histogram_usual(lengths) : (struct usual){0};
    count += usual_to_args(&usual, args + count, buckets);

    span->has_fired = true;
    count_open(span, FIRED_UNIT);
    trigger_of(span)->fired_count++;
    uint64_t earliest_ns = minus(span->sure_ns, LONGEST_GUESS_NS + span->limit_ns / 2);
    span->is_open_at_start |= span->start_ns < earliest_ns;
    span->start_ns = MAX(span->start_ns, earliest_ns);
    struct event event = event_of(span, EVENT_TRIGGER, span->start_ns + span->limit_ns);
    event.open_start = span->is_open_at_start;
    event.raw_stack = stack;
    event.trigger.name = trigger_shown_name(spec_of(span));
    event.trigger.kind = trigger_type_kind(spec_of(span)->type);
    event.trigger.lead_ns = span->limit_ns;
    event.trigger.args = (struct args){args, count};
    sink_send(span->triggers->sink, &event);
}

static uint64_t sure_length_ns(const struct span *span)
{
    return minus(span->open_ns, span->sure_ns);
}

/* Moves the span's known end on. Returns whether it is due to fire. */
static bool advance(struct span *span, uint64_t time_ns)
{
    if (is_ignored(span))
        return false;
    span->open_ns = MAX(span->open_ns, time_ns);
    if (span->has_fired || span->open_ns < span->held_until_ns)
        return false;
    struct tally *tally = &trigger_of(span)->tally;
    if (sure_length_ns(span) > tally->longest_ns) {
        tally->longest_ns = sure_length_ns(span);
        tally->is_estimated = span->is_sampled;
    }
    if (sure_length_ns(span) < tally->limit_ns)
        return false;
    span->limit_ns = tally->limit_ns;
    return true;
}

void span_extend(struct span *span, uint64_t time_ns, const struct raw_stack *stack)
{
    bool is_due = advance(span, time_ns);
    if (is_ignored(span) || span->has_fired)
        return;
    const struct target_reader *reader = &span->triggers->reader;
    bool has_labels_to_read = span->details && details_need_reading(span->details);
    uint64_t read_at_ns = MIN(trigger_of(span)->tally.limit_ns / 2, LATEST_READ_NS);
    if (reader->now_ns && !(span->details && span->details->read_ns) &&
        sure_length_ns(span) >= (has_labels_to_read ? read_at_ns : MAX(read_at_ns, MILLISECOND)))
        details_read(details_of(span), reader, span->pid, span->tid);
    if (is_due && !(has_labels_to_read && span->details->read_ns > span->open_ns))
        fire(span, stack, (struct args){0});
}

static void count_length(const struct span *span, uint64_t end_ns)
{
    struct tally *tally = &trigger_of(span)->tally;
    uint64_t length_ns = minus(end_ns, span->start_ns);
    uint64_t period_ns = span->triggers->sampling_period_ns;
    bool is_timed = end_ns == span->open_ns;
    if (is_timed && length_ns == tally->longest_ns)
        tally->is_estimated = false;
    struct histogram *both[] = {&tally->lengths, lengths_like(span)};
    for (size_t i = 0; i < COUNT_OF(both) && both[i]; i++) {
        if (is_timed || (span->is_sampled && length_ns >= period_ns))
            histogram_add(both[i], length_ns);
        else if (span->is_sampled)
            histogram_add_untimed(both[i], period_ns);
    }
    tally_update_limit(tally, spec_of(span));
}

void span_cut_between(struct span *span, uint64_t time_ns, uint64_t latest_ns)
{
    if (!span_is_open(span))
        return;
    if (span->limit_ns && !span->has_fired)
        fire(span, NULL, (struct args){0});
    if (span->has_fired) {
        uint64_t fired_ns = span->start_ns + span->limit_ns;
        struct event end = event_of(span, EVENT_TRIGGER_END, MAX(time_ns, fired_ns));
        end.open_end =
            minus(latest_ns, end.time_ns) > LONGEST_GUESS_NS + (end.time_ns - span->start_ns) / 16;
        if (end.open_end) { /* A lower bound has no guess in it. */
            end.time_ns = MAX(MIN(time_ns, span->open_ns), fired_ns);
            span->is_whole = false;
        }
        sink_send(span->triggers->sink, &end);
    }
    if (!is_ignored(span) && span->is_whole && span->sure_ns == span->start_ns)
        count_length(span, time_ns);
    if (span->details) {
        map_remove(&span->triggers->details, (uintptr_t)span->details);
        details_free(span->details);
    }
    count_open(span, span->has_fired ? -1 - FIRED_UNIT : -1);
    *span = (struct span){0};
}

void span_cut(struct span *span, uint64_t time_ns)
{
    span_cut_between(span, time_ns, time_ns);
}

void span_drop(struct span *span, uint64_t time_ns)
{
    if (span_is_open(span) && span->is_whole && !span->limit_ns && !is_ignored(span))
        trigger_of(span)->tally.count--;
    span->is_whole = false;
    span_cut(span, time_ns);
}

/* The kernel dates a record before it publishes it, so a tick can fall between the two. */
void span_end(struct span *span, uint64_t time_ns)
{
    span->open_ns = MIN(span->open_ns, time_ns);
    if (advance(span, time_ns))
        fire(span, NULL, (struct args){0});
    span_cut(span, time_ns);
}

void span_hit(struct span *span, const struct raw_stack *stack, struct args args)
{
    span->is_open_at_start = false;
    fire(span, stack, args);
    span_cut(span, span->start_ns);
}
