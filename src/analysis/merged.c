#include "analysis/merged.h"

#include "analysis/comparison.h"
#include "analysis/timeline.h"
#include "base/units.h"

/* One stretch of one input. What to measure is known only at its end. */
struct part {
    bool blocked;
    struct catalog *catalog;
    struct timeline *timeline;
    struct profiles profiles;
    VEC(struct tallies) by_profile; /* These tallies are all by stack and thread. */
    struct tallies waits, calls;
    VEC(uint32_t) open_calls; /* Each thread's stack. */
};

struct reading {
    struct merged *merged;
    const struct input *input;
    struct part range, whole; /* The second has no timeline unless the rest is wanted. */
    VEC(uint32_t) functions, stacks, threads; /* Our ids by the input's; 0 if not yet known. */
};

struct merged *merged_new(struct merge_options options)
{
    struct merged *merged = must_calloc(1, sizeof *merged);
    *merged = (struct merged){
        .options = options,
        .catalog = catalog_new(),
        .measure = options.blocked ? MEASURE_WAITS : MEASURE_SAMPLES,
        .event = "",
        .is_timed = true,
        .target = "",
    };
    return merged;
}

void merged_free(struct merged *merged)
{
    catalog_free(merged->catalog);
    vec_free(&merged->threads);
    vec_free(&merged->rows);
    intern_free(&merged->thread_ids);
    map_free(&merged->row_places);
    free(merged);
}

static void accept(void *context, const struct event *event)
{
    struct part *part = context;
    uint64_t key = map_pair(event->stack, event->thread);
    if (part->blocked && event->type == EVENT_STATE && event->state.state == THREAD_BLOCKED) {
        tallies_add(&part->waits, key, (struct sample_total){1, 0, event->dur_ns});
    } else if (!part->blocked && event->type == EVENT_SAMPLE) {
        profiles_add(&part->profiles, event);
        size_t place = map_number(&part->profiles.places, (uintptr_t)event->sample.name);
        tallies_add(vec_at(&part->by_profile, place - 1), key,
                    (struct sample_total){1, event->sample.weight, event->sample.cpu_ns});
    }
}

/* Gives the call's stack, or 0 if it is of no use. */
static uint64_t open_call(void *context, const struct event *slice)
{
    struct part *part = context;
    if (part->blocked || part->profiles.count || slice->slice.kind != SLICE_CALL ||
        slice->slice.track || !slice->slice.function || slice->slice.depth >= MAX_STACK_DEPTH)
        return 0;
    uint32_t *stack = vec_at(&part->open_calls, slice->thread);
    return *stack = catalog_stack(part->catalog, *stack, slice->slice.function);
}

static void close_call(void *context, const struct event *slice, uint64_t stack)
{
    struct part *part = context;
    if (!stack)
        return;
    tallies_add(&part->calls, map_pair((uint32_t)stack, slice->thread),
                (struct sample_total){.samples = 1, .cpu_ns = slice->slice.self_ns});
    part->open_calls.items[slice->thread] = part->catalog->stacks.items[stack].parent;
}

static void ignore_counter(void *context, const struct event *counter)
{
    (void)context, (void)counter;
}

static void part_begin(struct part *part, const struct reading *reading, struct range range)
{
    part->blocked = reading->merged->options.blocked;
    part->catalog = reading->input->catalog;
    part->timeline =
        timeline_new(reading->input, range, TIMELINE_AS_FINISHED, (struct sink){accept, part});
    timeline_divert_tracks(part->timeline,
                           (struct track_listener){open_call, close_call, ignore_counter, part});
}

static void part_free(struct part *part)
{
    if (part->timeline)
        timeline_free(part->timeline);
    profiles_free(&part->profiles);
    vec_each (tallies, &part->by_profile)
        tallies_free(tallies);
    vec_free(&part->by_profile);
    tallies_free(&part->waits);
    tallies_free(&part->calls);
    vec_free(&part->open_calls);
}

/* Stand-ins for the profiles of what is not sampled. */
static const struct profile waits = {.event = "waits", .is_timed = true};
static const struct profile calls = {.event = "calls", .is_timed = true};

static const struct tallies *part_tallies(const struct part *part, const struct profile *unit)
{
    static const struct tallies none;
    if (unit == &waits || unit == &calls)
        return unit == &waits ? &part->waits : &part->calls;
    size_t place = map_number(&part->profiles.places, (uintptr_t)unit->event);
    return place ? &part->by_profile.items[place - 1] : &none;
}

static void send_to_both(void *context, const struct event *event)
{
    struct reading *reading = context;
    sink_send(timeline_sink(reading->range.timeline), event);
    if (reading->whole.timeline)
        sink_send(timeline_sink(reading->whole.timeline), event);
}

static uint32_t adopt_function(struct reading *reading, uint32_t id)
{
    uint32_t *ours = vec_at(&reading->functions, id);
    if (!*ours) {
        struct catalog *catalog = reading->merged->catalog;
        struct function function = reading->input->catalog->functions.items[id];
        struct module_name from = reading->input->catalog->modules.items[function.module];
        uint32_t module =
            function.module ? catalog_module(catalog, from.path, from.build_id, from.is_kernel) : 0;
        *ours = catalog_function(catalog, module, function.name, 0);
    }
    return *ours;
}

static uint32_t adopt_stack(struct reading *reading, uint32_t stack, struct stack_path *missing)
{
    const struct catalog *theirs = reading->input->catalog;
    struct catalog *catalog = reading->merged->catalog;
    missing->count = 0;
    for (uint32_t id = stack; id && !*vec_at(&reading->stacks, id);
         id = theirs->stacks.items[id].parent)
        vec_push(missing, id);
    while (missing->count) {
        uint32_t id = missing->items[--missing->count];
        struct stack_node node = theirs->stacks.items[id];
        reading->stacks.items[id] = catalog_stack_at(
            catalog, reading->stacks.items[node.parent], adopt_function(reading, node.function),
            node.line ? catalog_line(catalog, theirs->lines.items[node.line]) : 0);
    }
    return stack ? reading->stacks.items[stack]
                 : catalog_stack(catalog, 0, catalog_function(catalog, 0, MERGED_NO_STACK, 0));
}

static uint32_t adopt_thread(struct reading *reading, uint32_t id)
{
    struct merged *merged = reading->merged;
    uint32_t *ours = vec_at(&reading->threads, id);
    if (!*ours) {
        struct thread from = reading->input->catalog->threads.items[id];
        struct merged_thread thread = {
            catalog_text(merged->catalog, reading->input->info.host ?: ""),
            catalog_text(merged->catalog, from.process_name),
            catalog_text(merged->catalog, from.name), from.pid, from.tid};
        *ours = intern_bytes(&merged->thread_ids, &thread, sizeof thread);
        *vec_at(&merged->threads, *ours) = thread;
    }
    return *ours;
}

static void add_row(struct merged *merged, struct merged_row row)
{
    uint64_t key = map_pair(row.stack, row.thread);
    size_t place = map_number(&merged->row_places, key);
    if (place) {
        merged_amount_add(&merged->rows.items[place - 1].amount, row.amount);
    } else {
        vec_push(&merged->rows, row);
        map_set_number(&merged->row_places, key, merged->rows.count);
    }
    merged_amount_add(&merged->total, row.amount);
}

/* `scale` turns a cost in the rest of the input into one for the range's length. */
static void add_rows(struct reading *reading, const struct part *all, const struct profile *unit,
                     double scale)
{
    const struct tallies *in_range = part_tallies(&reading->range, unit);
    struct stack_path scratch = {0};
    vec_each (tally, part_tallies(all, unit)) {
        struct sample_total own = tallies_get(in_range, tally->key);
        uint64_t cost = profile_cost(unit, own),
                 rest = minus(profile_cost(unit, tally->total), cost);
        add_row(reading->merged,
                (struct merged_row){adopt_stack(reading, (uint32_t)(tally->key >> 32), &scratch),
                                    adopt_thread(reading, (uint32_t)tally->key),
                                    {own.samples, cost, (double)rest * scale}});
    }
    vec_free(&scratch);
}

/* CPU time is the same thing whichever event measured it. */
static int agree_on_unit(struct merged *merged, const struct input *input,
                         const struct profile *profile, struct error *err)
{
    if (profile == &waits || (profile != &calls && !profile->total.samples))
        return 0;
    enum measure measure = profile == &calls ? MEASURE_CALLS : MEASURE_SAMPLES;
    if (!*merged->event) {
        merged->measure = measure;
        merged->event = catalog_text(merged->catalog, profile->event);
        merged->is_timed = profile->is_timed;
    }
    if (measure == merged->measure && profile->is_timed == merged->is_timed &&
        (merged->is_timed || strcmp(merged->event, profile->event) == 0))
        return 0;
    return error_set(err,
                     "%s has %s%s, which do not add up with the %s of the files before it; choose "
                     "one event with --event, or export them apart",
                     input->name, measure == MEASURE_CALLS ? "only traced " : "samples of ",
                     profile->event, merged->event);
}

static void add_description(struct merged *merged, const struct input *input, struct range range)
{
    if (!merged->input_count++)
        merged->target = catalog_text(merged->catalog, input->info.target ?: input->name);
    merged->length_ns += minus(range.end_ns, range.start_ns);
    if (!input->info.wall.other_ns)
        return;
    uint64_t start_ns = clock_to_other(input->info.wall, range.start_ns);
    merged->start_unix_ns = MIN(merged->start_unix_ns ?: start_ns, start_ns);
    merged->end_unix_ns = MAX(merged->end_unix_ns, clock_to_other(input->info.wall, range.end_ns));
}

static int add_totals(struct reading *reading, struct range range, struct error *err)
{
    struct merged *merged = reading->merged;
    const struct recording_info *info = &reading->input->info;
    const struct part *all = reading->whole.timeline ? &reading->whole : &reading->range;
    const struct profile *unit = all->blocked ? &waits
                                 : all->calls.count && !all->profiles.count
                                     ? &calls
                                     : profiles_main(&all->profiles, info->sample_event);
    if (agree_on_unit(merged, reading->input, unit, err) < 0)
        return -1;
    add_description(merged, reading->input, range);
    uint64_t range_ns = minus(range.end_ns, range.start_ns),
             whole_ns = minus(info->end_ns, info->start_ns);
    bool has_rest = reading->whole.timeline && comparison_has_rest(range_ns, whole_ns);
    merged->lacks_rest |= !has_rest;
    merged->rest_ns += has_rest ? whole_ns - range_ns : 0;
    add_rows(reading, all, unit, has_rest ? (double)range_ns / (double)(whole_ns - range_ns) : 0);
    return 0;
}

int merged_add(struct merged *merged, struct input *input, struct range range, struct error *err)
{
    struct reading reading = {.merged = merged, .input = input};
    part_begin(&reading.range, &reading, range);
    if (merged->options.with_rest && range.end_ns != RANGE_ALL.end_ns)
        part_begin(&reading.whole, &reading, RANGE_ALL);
    int result = input_read(input, (struct sink){send_to_both, &reading}, err);
    if (result == 0)
        result = timeline_finish(reading.range.timeline, err);
    if (result == 0 && reading.whole.timeline)
        result = timeline_finish(reading.whole.timeline, err);
    if (result == 0)
        result = add_totals(&reading, timeline_range(input, range), err);
    part_free(&reading.range);
    part_free(&reading.whole);
    vec_free(&reading.functions);
    vec_free(&reading.stacks);
    vec_free(&reading.threads);
    return result;
}
