#include "report/diff/diff.h"

#include "analysis/growth.h"
#include "analysis/merged.h"
#include "base/units.h"
#include "report/diff/idle.h"

#define IDLE_SHARE 0.8
#define IDLE_WAVERS_BY 1.1

static uint64_t count_named(const struct totals *totals, const struct catalog *catalog,
                            const char *name)
{
    uint64_t count = totals_profile(totals, MEASURE_SAMPLES, name)->total.weight;
    for (unsigned kind = 0; kind < SLICE_KIND_END && !count; kind++)
        vec_each (total, &totals->slices[kind])
            if (strcmp(kind == SLICE_FRAME ? "frame" : total->name, name) == 0 ||
                (kind == SLICE_FRAME &&
                 strcmp(catalog->tracks.items[total->track].name, name) == 0))
                count += total->count;
    return count;
}

static int read_side(struct diff_side *side, struct input *input, const char *counted,
                     struct idle_places *idle, struct error *err)
{
    struct totals totals = {0};
    struct timelines timelines = {0};
    vec_push(&timelines, totals_timeline(&totals, input, RANGE_ALL));
    if (idle)
        vec_push(&timelines, idle_places_timeline(idle, input));
    int result = timelines_read(&timelines, input, err);
    totals_finish(&totals);
    side->name = input->name;
    side->length_ns = minus(input->info.end_ns, input->info.start_ns);
    struct amount sampled = totals_main(&totals, input->info.sample_event)->total;
    side->sample_cost = sampled.cost / MAX(sampled.count, 1);
    memcpy(side->state_ns, totals.state_ns, sizeof side->state_ns);
    if (result == 0 && counted && !(side->requests = count_named(&totals, input->catalog, counted)))
        result = error_set(err,
                           "%s has no zone, traced call, frame or event called '%s'; if you know "
                           "how many requests each recording holds, give --per N,M",
                           input->name, counted);
    totals_free(&totals);
    return result;
}

/* Gives false if the text is not two counts, and so must be a name. */
static bool parse_counts(const char *text, struct diff_side *sides)
{
    const char *comma = strchr(text, ',');
    if (!comma)
        return false;
    struct error ignored;
    char *first = must_format("%.*s", (int)(comma - text), text);
    bool are_counts = parse_count(first, &sides[0].requests, &ignored) == 0 &&
                      parse_count(comma + 1, &sides[1].requests, &ignored) == 0;
    free(first);
    return are_counts && sides[0].requests && sides[1].requests;
}

static int compare(struct merged **merged, struct input *inputs[2], bool blocked, double scale,
                   struct error *err)
{
    struct merge_options options = {.blocked = blocked, .by_name = true};
    struct merged *sides[] = {merged_new(options), *merged = merged_new(options)};
    int result = 0;
    for (size_t i = 0; i < 2 && result == 0; i++)
        result = input_rewind(inputs[i], err) ?: merged_add(sides[i], inputs[i], RANGE_ALL, err);
    result = result ?: merged_compare(sides[1], sides[0], scale, err);
    merged_free(sides[0]);
    return result;
}

/* An idle thread waits for as long as the recording lasts, however many requests that holds. */
static bool follows_length(const struct diff *diff, const struct growth *row)
{
    const struct diff_side *a = &diff->sides[0], *b = &diff->sides[1];
    uint64_t count = 0;
    vec_each (tally, &diff->waits->rows)
        if (catalog_user_stack(diff->waits->catalog, tally->stack) == row->stack)
            count += tally->amount.count;
    double share_in_a = (double)row->usual / diff->scale / (double)MAX(a->length_ns, 1);
    double share_in_b = (double)row->in_range / (double)MAX(b->length_ns, 1);
    return count < b->requests / 2 && share_in_b >= IDLE_SHARE &&
           share_in_b <= share_in_a * IDLE_WAVERS_BY;
}

static bool says_little(const struct diff *diff, const struct idle_places *idle,
                        const struct growth *row)
{
    const struct catalog *catalog = diff->waits->catalog;
    return !row->stack || strcmp(stack_function(catalog, row->stack)->name, MERGED_NO_STACK) == 0 ||
           follows_length(diff, row) || idle_places_have(idle, catalog, row->stack);
}

static void find_growths(struct diff *diff, const struct idle_places *idle)
{
    const struct merged *samples = diff->samples;
    uint64_t length_ns = diff->sides[1].length_ns;
    const struct diff_side *a = &diff->sides[0], *b = &diff->sides[1];
    double rates =
        a->sample_cost && b->sample_cost ? (double)a->sample_cost / (double)b->sample_cost : 1;
    diff->catalog = samples->catalog;
    growths_add_functions(&diff->rows, samples->catalog, &samples->rows, samples->is_timed,
                          samples->total.cost / MAX(samples->total.count, 1), diff->scale * rates,
                          length_ns);
    struct growths waits = {0};
    growths_add_waits(&waits, diff->waits->catalog, &diff->waits->rows, length_ns);
    vec_each (row, &waits) {
        struct growths *rows = says_little(diff, idle, row) ? &diff->idle_rows : &diff->rows;
        row->stack = catalog_adopt_stack(samples->catalog, diff->waits->catalog, row->stack);
        vec_push(rows, *row);
    }
    vec_free(&waits);
    growths_rank(&diff->rows);
    growths_rank(&diff->idle_rows);
}

static int find(struct diff *diff, struct input *inputs[2], const char *per,
                struct idle_places *idle, struct error *err)
{
    const struct diff_side *a = &diff->sides[0], *b = &diff->sides[1];
    const char *counted = per && !parse_counts(per, diff->sides) ? per : NULL;
    for (size_t i = 0; i < 2; i++)
        if (read_side(&diff->sides[i], inputs[i], counted, i ? idle : NULL, err) < 0)
            return -1;
    diff->scale = per ? (double)b->requests / (double)a->requests
                      : (double)b->length_ns / (double)MAX(a->length_ns, 1);
    if (compare(&diff->samples, inputs, false, diff->scale, err) < 0 ||
        compare(&diff->waits, inputs, true, diff->scale, err) < 0)
        return -1;
    find_growths(diff, idle);
    return 0;
}

int diff_find(struct diff *diff, struct input *inputs[2], const char *per, struct error *err)
{
    *diff = (struct diff){0};
    struct idle_places idle = {0};
    int result = find(diff, inputs, per, &idle, err);
    idle_places_free(&idle);
    return result;
}

void diff_free(struct diff *diff)
{
    if (diff->samples)
        merged_free(diff->samples);
    if (diff->waits)
        merged_free(diff->waits);
    vec_free(&diff->rows);
    vec_free(&diff->idle_rows);
}
