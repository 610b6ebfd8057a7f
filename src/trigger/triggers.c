#include "trigger/triggers.h"

#include "trigger/state.h"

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
        tally_free(&triggers->items[i].tally);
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
void triggers_silence_sampler(struct triggers *triggers, size_t index)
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
    triggers_silence_sampler(triggers, trigger);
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
