#include "trigger/pending.h"

#include "event/trigger.h"

static void add_trigger(struct pending *pending, const struct event *event, uint64_t after_ns)
{
    uint64_t cause_ns = trigger_span(event).start_ns;
    if (!pending->count++) {
        pending->first = (struct event){
            .type = EVENT_TRIGGER, .trigger.index = event->trigger.index, .tid = event->tid};
        pending->may_be_several = args_find(event->trigger.args, "calls");
        pending->first.trigger.goroutine = event->trigger.goroutine;
        pending->earliest_ns = pending->earliest_cause_ns = pending->due_ns = UINT64_MAX;
        pending->deadline_ns = event->time_ns + PENDING_CAP_NS + after_ns;
    }
    pending->earliest_ns = MIN(pending->earliest_ns, event->time_ns);
    pending->earliest_cause_ns = MIN(pending->earliest_cause_ns, cause_ns);
    map_set_number(&pending->open, trigger_key(event), cause_ns);
}

bool pending_end(struct pending *pending, const struct event *event, uint64_t after_ns)
{
    uint64_t cause_ns = map_number(&pending->open, trigger_key(event));
    if (!cause_ns)
        return false;
    uint64_t end_ns = event->type == EVENT_TRIGGER ? trigger_span(event).start_ns : event->time_ns;
    map_remove(&pending->open, trigger_key(event));
    pending->longest_ns = MAX(pending->longest_ns, minus(end_ns, cause_ns));
    if (trigger_key(event) == trigger_key(&pending->first))
        pending->due_ns = MIN(pending->due_ns, end_ns + after_ns);
    return true;
}

void pending_add(struct pending *pending, const struct event *event, uint64_t after_ns)
{
    pending_end(pending, event, after_ns);
    if (event->type == EVENT_TRIGGER)
        add_trigger(pending, event, after_ns);
}

bool pending_is_over(const struct pending *pending, uint64_t now_ns)
{
    return pending->count && now_ns >= pending->due_ns && !pending->open.count;
}

bool pending_is_due(const struct pending *pending, uint64_t now_ns)
{
    return pending_is_over(pending, now_ns) || (pending->count && now_ns >= pending->deadline_ns);
}

uint64_t pending_open_since_ns(const struct pending *pending)
{
    uint64_t since_ns = pending->deadline_ns;
    map_each (entry, &pending->open)
        since_ns = MIN(since_ns, entry->number);
    return since_ns;
}

uint64_t pending_severity_ns(const struct pending *pending, uint64_t now_ns)
{
    uint64_t longest_ns = pending->longest_ns;
    map_each (entry, &pending->open)
        longest_ns = MAX(longest_ns, minus(now_ns, entry->number));
    return longest_ns;
}

char *pending_headline(const struct pending *pending, const struct trigger_list *triggers)
{
    const struct trigger_spec *spec = &triggers->items[pending->first.trigger.index];
    char *first = spec->type->describe(spec, pending->first.tid);
    if (pending->may_be_several) {
        char *one = first;
        first = must_format(spec->type->subject == SUBJECT_CALL ? "one or more calls of %s"
                                                                : "%s, or was saturated",
                            one);
        free(one);
    }
    size_t more = pending->count - 1;
    char *all = more ? must_format("%s, and %s more trigger%s followed", first,
                                   format_count(more).text, plural(more))
                     : must_strdup(first);
    free(first);
    return all;
}

void pending_clear(struct pending *pending)
{
    map_free(&pending->open);
    *pending = (struct pending){0};
}
