#include "analysis/spike.h"

#include <libdeflate.h>

#include "analysis/causes/causes.h"
#include "analysis/causes/sentence.h"
#include "analysis/timeline.h"
#include "event/plumbing.h"
#include "event/trigger.h"

struct choice {
    const struct input *input;
    struct event *best;
};

static bool is_crash(const struct event *trigger)
{
    return strcmp(trigger->trigger.kind, "crash") == 0;
}

static uint64_t weight_of(const struct choice *choice, const struct event *trigger)
{
    const struct recording_info *info = &choice->input->info;
    /* A crash that falls within a slow span's snapshot has a file of its own. */
    return trigger->time_ns < info->triggers_from_ns ? 0
           : is_crash(trigger) && !info->severity_ns ? UINT64_MAX
                                                     : trigger->dur_ns + 1;
}

/* Whether it has labels and the other has none, and they are nearly the same stretch of a thread.
 */
static bool says_more(const struct event *trigger, const struct event *other)
{
    struct range a = trigger_span(trigger), b = trigger_span(other);
    uint64_t shared_ns = minus(MIN(a.end_ns, b.end_ns), MAX(a.start_ns, b.start_ns));
    return trigger->tid == other->tid && shared_ns > other->dur_ns / 4 * 3 &&
           trigger_labels(trigger).count && !trigger_labels(other).count;
}

static void choose(void *context, const struct event *event)
{
    struct choice *choice = context;
    const struct event *best = choice->best;
    if (event->type != EVENT_TRIGGER || !weight_of(choice, event))
        return;
    bool is_better =
        !best->type || says_more(event, best) ||
        (weight_of(choice, event) > weight_of(choice, best) && !says_more(best, event));
    if (is_better)
        *choice->best = *event;
}

/* The two passes see different threads, and so number them differently. */
static uint32_t find_thread(const struct index *index, const struct catalog *catalog,
                            const struct event *trigger)
{
    uint32_t found = 0;
    for (uint32_t id = 1; id < catalog->threads.count; id++) {
        if (catalog->threads.items[id].tid != trigger->tid)
            continue;
        struct index_walk walk = index_walk(index, INDEX_STATES, id, trigger_span(trigger));
        found = index_next(&walk) ? id : found;
    }
    return found;
}

/* A client has a new port or process each time, and it may be gone before it is named. So a wait
 * for any of them is one cause. */
static struct cause main_cause(const struct causes *causes)
{
    struct cause cause = causes->items[0];
    const struct link *link = cause.link ? &causes->links.items[cause.link] : NULL;
    bool is_named = cause.ending == ENDS_UNRECORDED && link && link_is_to_client(link);
    if (!is_named && !(cause.kind == CAUSE_NETWORK && cause.waited_on == WAITED_ON_POLL))
        return cause;
    return (struct cause){CAUSE_NETWORK, .dur_ns = cause.dur_ns,
                          .stack = is_named ? link->stack : cause.stack,
                          .waited_on = WAITED_ON_POLL, .object = "its client"};
}

static int explain(struct input *input, struct spike *spike, struct error *err)
{
    struct catalog *catalog = input->catalog;
    struct range span = trigger_span(&spike->trigger);
    input->skips_outside = &span;
    struct index *index =
        input_rewind(input, err) < 0
            ? NULL
            : index_read(input, &(struct index_request){span, spike->trigger.tid}, 1, err);
    input->skips_outside = NULL;
    if (!index)
        return -1;
    struct cause_search *search =
        cause_search_new(index, input, catalog_text(catalog, input->info.sample_event ?: ""));
    spike->trigger.thread = find_thread(index, catalog, &spike->trigger);
    struct causes causes = causes_find(search, &spike->trigger, span);
    if (causes.count) {
        spike->cause = main_cause(&causes);
        spike->summary = causes.summary;
    } else {
        spike->summary = instant_summary(catalog, &spike->trigger);
        spike->cause.stack = catalog_user_stack(catalog, spike->trigger.stack);
    }
    causes_free(&causes);
    cause_search_free(search);
    index_free(index);
    return 0;
}

int spike_read(struct input *input, struct spike *spike, struct error *err)
{
    *spike = (struct spike){0};
    struct choice choice = {input, &spike->trigger};
    bool skipped_calls = input->skips_calls;
    input->skips_calls = true;
    input->skips_outside = &(struct range){0};
    int result =
        timeline_read(input, RANGE_ALL, TIMELINE_AS_FINISHED, (struct sink){choose, &choice}, err);
    input->skips_outside = NULL;
    if (result == 0 && spike->trigger.type)
        result = explain(input, spike, err);
    input->skips_calls = skipped_calls;
    return result;
}

static uint32_t mix(uint32_t hash, const char *text)
{
    return text ? libdeflate_crc32(hash, text, strlen(text) + 1) : hash + 1;
}

uint64_t spike_key(const struct catalog *catalog, const struct spike *spike)
{
    if (!spike->trigger.type)
        return 0;
    const struct cause *cause = &spike->cause;
    uint32_t own = stack_own_part(catalog, cause->stack) ?: cause->stack;
    uint32_t hash = mix(mix(0, stack_function(catalog, own)->name), cause->syscall);
    const struct event *trigger = &spike->trigger;
    const struct arg *out_of_memory = args_find(trigger->trigger.args, "out_of_memory");
    if (args_find(trigger->trigger.args, "maybe_out_of_memory"))
        hash = mix(hash, "maybe_out_of_memory");
    if (is_crash(trigger))
        hash = mix(mix(hash, catalog_process_name(catalog, trigger->pid)),
                   out_of_memory && out_of_memory->value ? NULL : trigger->trigger.name);
    else if (!trigger->dur_ns)
        hash = mix(hash, trigger->trigger.name);
    else if (cause->kind == CAUSE_CPU_CONTENTION || cause->ending == ENDS_UNRECORDED)
        hash = mix(hash, cause->who.name);
    else if (cause->kind == CAUSE_THROTTLED || cause->kind == CAUSE_NETWORK)
        hash = mix(hash, cause->object);
    return map_pair(1u + cause->kind + CAUSE_KIND_END * cause->ending, hash);
}
