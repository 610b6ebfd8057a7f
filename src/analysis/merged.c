#include "analysis/merged.h"

#include "base/file.h"
#include "base/units.h"

/* Brings one input's ids over to the merged catalog. */
struct reading {
    struct merged *merged;
    const struct input *input;
    VEC(uint32_t) functions, stacks, threads; /* Our ids by the input's; 0 if not yet known. */
    struct stack_path missing;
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
    vec_free(&merged->overlap);
    table_free(&merged->rows);
    intern_free(&merged->thread_ids);
    free(merged);
}

static uint32_t adopt_function(struct reading *reading, uint32_t id)
{
    uint32_t *ours = vec_at(&reading->functions, id);
    if (!*ours) {
        struct catalog *catalog = reading->merged->catalog;
        struct function function = reading->input->catalog->functions.items[id];
        struct module_name from = reading->input->catalog->modules.items[function.module];
        if (reading->merged->options.by_name && function.module)
            from = (struct module_name){
                .path = path_base(from.path), .build_id = "", .is_kernel = from.is_kernel};
        uint32_t module =
            function.module ? catalog_module(catalog, from.path, from.build_id, from.is_kernel) : 0;
        *ours = catalog_function(catalog, module, function.name, 0);
    }
    return *ours;
}

static uint32_t adopt_stack(struct reading *reading, uint32_t stack)
{
    const struct catalog *theirs = reading->input->catalog;
    struct catalog *catalog = reading->merged->catalog;
    struct stack_path *missing = &reading->missing;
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

/* CPU time is the same thing whichever event measured it. */
static int agree_on_unit(struct merged *merged, const struct input *input,
                         const struct profile *profile, struct error *err)
{
    enum measure measure = profile->measure;
    if (measure == MEASURE_WAITS || !profile->total.count)
        return 0;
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
    if (!merged->input_count) {
        char *program = info_program(&input->info);
        merged->target = catalog_text(merged->catalog, program ?: path_base(input->name));
        free(program);
    }
    merged->length_ns += minus(range.end_ns, range.start_ns);
    if (!input->info.wall.other_ns)
        return;
    uint64_t start_ns = clock_to_other(input->info.wall, range.start_ns);
    merged->start_unix_ns = MIN(merged->start_unix_ns ?: start_ns, start_ns);
    merged->end_unix_ns = MAX(merged->end_unix_ns, clock_to_other(input->info.wall, range.end_ns));
}

/* `whole` is `part` itself unless the rest of the input is wanted too. */
static int add_totals(struct merged *merged, const struct input *input, const struct totals *part,
                      const struct totals *whole, struct range range, struct error *err)
{
    const struct profile *profile = totals_main(whole, input->info.sample_event);
    if (agree_on_unit(merged, input, profile, err) < 0)
        return -1;
    add_description(merged, input, range);
    uint64_t range_ns = minus(range.end_ns, range.start_ns),
             whole_ns = minus(input->info.end_ns, input->info.start_ns);
    double scale = whole == part ? 0 : comparison_scale(range_ns, whole_ns);
    merged->lacks_rest |= scale == 0;
    merged->rest_ns += scale == 0 ? 0 : whole_ns - range_ns;

    const struct profile *in_range = totals_profile(part, profile->measure, profile->event);
    struct reading reading = {.merged = merged, .input = input};
    vec_each (tally, &profile->stacks) {
        struct amount amount = comparison_amount(profile, tally, &in_range->stacks, scale);
        tallies_add(&merged->rows, adopt_stack(&reading, tally->stack),
                    adopt_thread(&reading, tally->thread), &amount);
        amount_add(&merged->total, &amount);
    }
    vec_free(&reading.functions);
    vec_free(&reading.stacks);
    vec_free(&reading.threads);
    vec_free(&reading.missing);
    return 0;
}

static int add_range(struct merged *merged, struct input *input, struct range range,
                     struct error *err)
{
    struct totals part = {.scope = merged->options.blocked ? TOTALS_OF_WAITS : TOTALS_OF_SAMPLES},
                  whole = part;
    bool with_rest = merged->options.with_rest && range.end_ns != RANGE_ALL.end_ns;
    struct timelines timelines = {0};
    vec_push(&timelines, totals_timeline(&part, input, range));
    if (with_rest)
        vec_push(&timelines, totals_timeline(&whole, input, RANGE_ALL));
    int result = timelines_read(&timelines, input, err);
    totals_finish(&part);
    totals_finish(&whole);
    if (result == 0)
        result = add_totals(merged, input, &part, with_rest ? &whole : &part,
                            timeline_range(input, range), err);
    totals_free(&part);
    totals_free(&whole);
    return result;
}

int merged_add(struct merged *merged, struct input *input, struct range range, struct error *err)
{
    struct range_list parts = {0};
    if (range.end_ns == RANGE_ALL.end_ns && !range.start_ns)
        parts = overlap_take(&merged->overlap, input);
    else
        vec_push(&parts, range);
    int result = 0;
    for (size_t i = 0; i < parts.count && result == 0; i++)
        result =
            i && input_rewind(input, err) < 0 ? -1 : add_range(merged, input, parts.items[i], err);
    merged->input_count++;
    vec_free(&parts);
    return result;
}

int merged_compare(struct merged *merged, const struct merged *usual, double scale,
                   struct error *err)
{
    if (merged->total.count && usual->total.count &&
        (merged->measure != usual->measure || merged->is_timed != usual->is_timed ||
         (!merged->is_timed && strcmp(merged->event, usual->event) != 0)))
        return error_set(err, "one recording has %s and the other %s; choose one with --event",
                         usual->event, merged->event);
    *vec_at(&merged->threads, 0) = (struct merged_thread){"", "", "", 0, 0};
    vec_each (row, &usual->rows) {
        struct amount amount = {.usual = (double)row->amount.cost * scale};
        tallies_add(&merged->rows, catalog_adopt_stack(merged->catalog, usual->catalog, row->stack),
                    0, &amount);
        amount_add(&merged->total, &amount);
    }
    merged->rest_ns = usual->length_ns;
    merged->lacks_rest = false;
    return 0;
}
