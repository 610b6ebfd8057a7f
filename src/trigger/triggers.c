#include "trigger/triggers.h"

#include "trigger/startup.h"
#include "trigger/tally.h"

/* A span may be said to have begun this much earlier than is sure, plus half the limit. It may
 * have ended this much later than is said, plus a sixteenth of its length. */
#define LONGEST_GUESS_NS (10 * MILLISECOND)

/* The target is read for a span's details at half the limit, or at this age if that is sooner. */
#define LATEST_READ_NS (10 * MILLISECOND)

#define FIRED_UNIT (1 << 16)

struct thread_spans {
    struct triggers *triggers;
    size_t trigger;
    struct map open;          /* By tid: a struct span. */
    struct map doubted_until; /* By tid: the time of a state before this is a guess. */

    /* The longest span that was part of a start-up, and its end. */
    struct span startup;
    uint64_t startup_end_ns;
};

struct trigger {
    struct tally tally;
    struct thread_spans threads;
    uint64_t fired_count;
    const char *hint;
    bool is_exact, gets_only_slow_spans;
    bool was_found, has_failed;
};

struct triggers {
    const struct trigger_list *list;
    struct sink sink;
    struct note_sink notes;
    struct target_reader reader;
    struct trigger_listener listener;
    uint64_t began_ns, sampling_period_ns;
    struct startups startups;
    struct map first_stacks; /* By tid: the time of the first stack that the sampler gave. */
    struct map open_counts;  /* By tid: how many spans are open, plus FIRED_UNIT for each fired. */
    unsigned breakpoints;
    struct map details; /* Those of all open spans, by their address. */
    struct trigger items[MAX_TRIGGERS];
};

struct triggers *triggers_new(const struct trigger_list *list, struct sink sink,
                              struct note_sink notes)
{
    struct triggers *triggers = must_calloc(1, sizeof *triggers);
    triggers->list = list;
    triggers->sink = sink;
    triggers->notes = notes;
    for (size_t i = 0; i < list->count; i++) {
        triggers->items[i].threads = (struct thread_spans){.triggers = triggers, .trigger = i};
        tally_reset(&triggers->items[i].tally, &list->items[i]);
    }
    return triggers;
}

static uint64_t startup_length_ns(const struct thread_spans *spans)
{
    return minus(spans->startup_end_ns, spans->startup.start_ns);
}

static void explain_silence(const struct triggers *triggers, size_t index)
{
    const struct trigger_spec *spec = &triggers->list->items[index];
    const struct trigger *trigger = &triggers->items[index];
    if (spec->type->never_seen && !trigger->is_exact) {
        note_send(triggers->notes, "%s", spec->type->never_seen);
        return;
    }
    /* The sampler tells of a name that it never found. */
    if (trigger_type_names_function(spec->type) && !trigger->was_found && !trigger->is_exact)
        return;
    const char *hint = trigger->has_failed    ? "it could not be armed"
                       : trigger->tally.count ? NULL
                                              : trigger->hint;
    if (!hint && !trigger->tally.count && trigger->was_found && !spec->end &&
        !trigger_has_probe(spec))
        hint = "calls that the compiler has inlined cannot be seen";
    uint64_t startup_ns = startup_length_ns(&trigger->threads);
    char *more = startup_ns >= trigger->tally.limit_ns && startup_ns
                     ? must_format("; one of %s was part of start-up, which does not count",
                                   format_duration(startup_ns).text)
                     : must_format("%s%s", hint ? "; " : "", hint ?: "");
    tally_send_note(&trigger->tally, spec, more, triggers->notes);
    free(more);
}

void triggers_free(struct triggers *triggers)
{
    if (!triggers)
        return;
    for (size_t i = 0; i < triggers->list->count; i++) {
        if (triggers->began_ns && !triggers->items[i].fired_count)
            explain_silence(triggers, i);
        map_free_objects(&triggers->items[i].threads.open);
        map_free(&triggers->items[i].threads.doubted_until);
    }
    map_each (entry, &triggers->details)
        details_free(entry->pointer);
    map_free(&triggers->details);
    map_free(&triggers->first_stacks);
    map_free(&triggers->open_counts);
    startups_free(&triggers->startups);
    free(triggers);
}

struct trigger_status triggers_status(const struct triggers *triggers, size_t trigger)
{
    const struct tally *tally = &triggers->items[trigger].tally;
    return (struct trigger_status){tally->count, triggers->items[trigger].fired_count,
                                   tally->limit_ns == NO_LIMIT ? 0 : tally->limit_ns,
                                   histogram_usual(&tally->lengths)};
}

bool triggers_have_failed(const struct triggers *triggers)
{
    for (size_t i = 0; i < triggers->list->count; i++)
        if (triggers->items[i].has_failed && !triggers->items[i].fired_count)
            return true;
    return false;
}

bool triggers_await_code(const struct triggers *triggers)
{
    for (size_t i = 0; i < triggers->list->count; i++) {
        const struct trigger_spec *spec = &triggers->list->items[i];
        const char *zone = trigger_zone_name(spec);
        if (trigger_type_names_function(spec->type) && (!zone || zone == spec->name) &&
            !triggers->items[i].was_found && !triggers->items[i].is_exact)
            return true;
    }
    return false;
}

uint64_t triggers_limit_ns(const struct triggers *triggers, size_t trigger)
{
    return triggers->items[trigger].tally.limit_ns;
}

void triggers_set_found(struct triggers *triggers, size_t trigger)
{
    triggers->items[trigger].was_found = true;
}

bool triggers_was_found(const struct triggers *triggers, size_t trigger)
{
    return triggers->items[trigger].was_found;
}

void triggers_set_failed(struct triggers *triggers, size_t trigger)
{
    triggers->items[trigger].has_failed = true;
}

enum span_state triggers_span_state(const struct triggers *triggers, pid_t tid)
{
    uintptr_t count = map_number(&triggers->open_counts, (uint32_t)tid);
    return count >= FIRED_UNIT ? SPAN_FIRED : count ? SPAN_OPEN : SPAN_NONE;
}

unsigned triggers_breakpoints(const struct triggers *triggers)
{
    return triggers->breakpoints;
}

void triggers_claim_breakpoints(struct triggers *triggers, int change)
{
    triggers->breakpoints += (unsigned)change;
}

void triggers_set_partial(struct triggers *triggers, size_t trigger)
{
    triggers->items[trigger].tally.is_partial = true;
}

void triggers_set_hint(struct triggers *triggers, size_t trigger, const char *hint)
{
    triggers->items[trigger].hint = hint;
}

void triggers_set_reader(struct triggers *triggers, struct target_reader reader)
{
    triggers->reader = reader;
}

void triggers_set_listener(struct triggers *triggers, struct trigger_listener listener)
{
    triggers->listener = listener;
}

/* What the sampler has counted would be counted again. */
static void silence_sampler(struct triggers *triggers, size_t index)
{
    struct trigger *trigger = &triggers->items[index];
    if (!trigger->is_exact) {
        tally_reset(&trigger->tally, &triggers->list->items[index]);
        trigger->hint = NULL;
    }
    trigger->is_exact = true;
}

void triggers_set_exact(struct triggers *triggers, size_t trigger)
{
    const struct trigger_spec *spec = &triggers->list->items[trigger];
    if (spec->percentile)
        return;
    silence_sampler(triggers, trigger);
    triggers->items[trigger].gets_only_slow_spans = spec->type->subject == SUBJECT_CALL;
}

void triggers_count_calls(struct triggers *triggers, size_t trigger, uint64_t count,
                          uint64_t longest_ns)
{
    struct tally *tally = &triggers->items[trigger].tally;
    tally->count += count;
    tally->longest_ns = MAX(tally->longest_ns, longest_ns);
}

bool triggers_is_exact(const struct triggers *triggers, size_t trigger)
{
    return triggers->items[trigger].is_exact;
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
    return spec->type->subject == SUBJECT_CALL && !spec->end && !spec->percentile &&
           spec->limit_ns < triggers->sampling_period_ns * 9 / 10;
}

bool triggers_takes_samples(const struct triggers *triggers, size_t trigger)
{
    return !triggers->items[trigger].is_exact &&
           !triggers_is_too_short_to_sample(triggers, trigger);
}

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
    silence_sampler(triggers, trigger);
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
    struct usual usual = histogram_usual(&trigger_of(span)->tally.lengths);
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
    if (is_timed || (span->is_sampled && length_ns >= period_ns))
        histogram_add(&tally->lengths, length_ns);
    else if (span->is_sampled)
        histogram_add_untimed(&tally->lengths, period_ns);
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

void thread_span_begin(struct thread_spans *spans, const struct event *event)
{
    struct triggers *triggers = spans->triggers;
    if (map_pointer(&spans->open, (uint32_t)event->tid))
        return;
    struct span *span = must_calloc(1, sizeof *span);
    uint64_t known_ns =
        MAX(triggers->began_ns, map_number(&spans->doubted_until, (uint32_t)event->tid));
    *span =
        span_begin(triggers, spans->trigger, event->pid, event->tid, MAX(event->time_ns, known_ns));
    span->held_until_ns = startups_deadline_ns(&triggers->startups, event->pid, event->time_ns);
    span->is_open_at_start = event->time_ns < known_ns;
    span->is_whole = !span->held_until_ns && !span->is_open_at_start;
    map_set_pointer(&spans->open, (uint32_t)event->tid, span);
}

void thread_span_end(struct thread_spans *spans, const struct event *event)
{
    struct span *span = map_pointer(&spans->open, (uint32_t)event->tid);
    if (!span)
        return;
    if (event->time_ns < span->held_until_ns &&
        minus(event->time_ns, span->start_ns) > startup_length_ns(spans)) {
        spans->startup = *span;
        spans->startup.details = NULL;
        spans->startup_end_ns = event->time_ns;
    }
    if (spans->triggers->began_ns)
        span_end(span, event->time_ns);
    else
        span_cut(span, event->time_ns);
    map_remove(&spans->open, (uint32_t)event->tid);
    free(span);
}

static void doubt_thread_span(struct thread_spans *spans, pid_t tid, struct range stretch)
{
    uint64_t limit_ns = triggers_limit_ns(spans->triggers, spans->trigger);
    if (stretch.end_ns - stretch.start_ns <= MAX(limit_ns / 4, LONGEST_GUESS_NS))
        return;
    triggers_set_partial(spans->triggers, spans->trigger);
    map_set_number(&spans->doubted_until, (uint32_t)tid, stretch.end_ns);
    struct span *span = map_pointer(&spans->open, (uint32_t)tid);
    if (!span)
        return;
    span->is_whole = false;
    span_cut_between(span, stretch.start_ns, stretch.end_ns);
    map_remove(&spans->open, (uint32_t)tid);
    free(span);
}

void triggers_doubt_waits(struct triggers *triggers, pid_t tid, struct range stretch)
{
    if (triggers->listener.doubt_waits)
        triggers->listener.doubt_waits(triggers->listener.context, tid, stretch);
    for (size_t i = 0; i < triggers->list->count; i++)
        if (triggers->list->items[i].type->observe)
            doubt_thread_span(&triggers->items[i].threads, tid, stretch);
}

void triggers_start(struct triggers *triggers, uint64_t time_ns)
{
    triggers->began_ns = time_ns;
    startups_begin(&triggers->startups, time_ns);
    for (size_t i = 0; i < triggers->list->count; i++) {
        map_each (entry, &triggers->items[i].threads.open) {
            struct span *span = entry->pointer;
            if (span->has_fired || span->start_ns >= time_ns)
                continue;
            span->start_ns = span->sure_ns = time_ns;
            span->is_open_at_start = !span->held_until_ns;
            span->is_whole = false;
        }
    }
}

/* A thread goes on through an exec, so its open span becomes part of the new program's start-up. */
static void hold_through_exec(struct thread_spans *spans, const struct event *event)
{
    struct span *span = map_pointer(&spans->open, (uint32_t)event->tid);
    if (!span || span->has_fired || span->held_until_ns)
        return;
    span->held_until_ns =
        startups_deadline_ns(&spans->triggers->startups, event->pid, event->time_ns);
    span->is_whole &= !span->held_until_ns;
    span->is_open_at_start &= !span->held_until_ns;
}

/* A short-lived program leaves nothing later to keep the snapshot for. */
static void release_startup(struct trigger *trigger, uint64_t time_ns)
{
    struct thread_spans *spans = &trigger->threads;
    if (trigger->fired_count || time_ns >= spans->startup.held_until_ns)
        return;
    spans->startup.held_until_ns = 0;
    span_end(&spans->startup, spans->startup_end_ns);
    spans->startup_end_ns = 0;
}

void triggers_observe(struct triggers *triggers, const struct event *event)
{
    if (!triggers->list->count)
        return;
    bool is_gone = event->type == EVENT_STATE && event->state.state == THREAD_GONE;
    if (is_gone) {
        map_remove(&triggers->first_stacks, (uint32_t)event->tid);
        map_remove(&triggers->open_counts, (uint32_t)event->tid);
    } else if (event_has_own_stack(event) &&
               !map_number(&triggers->first_stacks, (uint32_t)event->tid)) {
        map_set_number(&triggers->first_stacks, (uint32_t)event->tid, event->time_ns);
    }
    startups_observe(&triggers->startups, event);
    if (triggers->listener.observe)
        triggers->listener.observe(triggers->listener.context, event);
    for (size_t i = 0; i < triggers->list->count; i++) {
        const struct trigger_type *type = triggers->list->items[i].type;
        struct thread_spans *spans = &triggers->items[i].threads;
        if (!type->observe)
            continue;
        if (event->type == EVENT_THREAD)
            hold_through_exec(spans, event);
        type->observe(spans, event);
        if (is_gone) {
            thread_span_end(spans, event);
            map_remove(&spans->doubted_until, (uint32_t)event->tid);
        }
        if (is_gone && !triggers->startups.processes.count)
            release_startup(&triggers->items[i], event->time_ns);
    }
}

void triggers_tick(struct triggers *triggers, uint64_t now_ns)
{
    if (!triggers->began_ns)
        return;
    if (triggers->listener.tick)
        triggers->listener.tick(triggers->listener.context, now_ns);
    for (size_t i = 0; i < triggers->list->count; i++)
        map_each (entry, &triggers->items[i].threads.open)
            span_extend(entry->pointer, now_ns, NULL);
}
