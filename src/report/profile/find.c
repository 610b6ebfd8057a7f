#include "report/find.h"
#include "analysis/call_tree.h"
#include "report/profile/profile.h"

enum { FUNCTIONS_PER_EVENT = 20, TREE_ROWS = 12, SHORT_TREE_ROWS = 6 };

static int by_total_cost(const void *left, const void *right)
{
    const struct function_total *a = left, *b = right;
    return ORDER(b->total.cost, a->total.cost) ?: ORDER(a->function, b->function);
}

static int by_self_cost(const void *left, const void *right)
{
    const struct function_total *a = left, *b = right;
    return ORDER(b->self.cost, a->self.cost) ?: by_total_cost(a, b);
}

/* Fills the rollup with the profile, and gives its top functions. */
static struct function_totals rank_functions(struct rollup *rollup, const struct profile *profile,
                                             bool skips_kernel, size_t limit)
{
    rollup_clear(rollup);
    vec_each (tally, &profile->stacks) {
        uint32_t user = skips_kernel ? catalog_user_stack(rollup->catalog, tally->stack) : 0;
        rollup_add(rollup, user > STACK_CUT ? user : tally->stack, &tally->amount);
    }
    struct function_totals functions = rollup_functions(rollup);
    vec_sort(&functions, by_self_cost);
    /* A file may have thousands of events, so each keeps only the room that its rows need. */
    map_free(&functions.places);
    functions.count = functions.capacity = MIN(functions.count, limit);
    functions.items =
        must_realloc(functions.items, MAX(functions.count, 1), sizeof *functions.items);
    return functions;
}

static void add_event(struct profile_finding *found, const struct profile *profile,
                      const struct analysis *analysis, struct rollup *rollup)
{
    size_t limit = profile == analysis->main ? SIZE_MAX : FUNCTIONS_PER_EVENT;
    struct sampled_event event = {profile->event, profile->is_timed, profile->total,
                                  .guest_samples = profile->guest_samples};
    event.attributed = event.functions = rank_functions(rollup, profile, false, limit);
    if (profile == analysis->main) {
        size_t rows = analysis->has_answer ? SHORT_TREE_ROWS : TREE_ROWS;
        rollup_sum(rollup);
        found->tree = call_tree_make(rollup, analysis->catalog,
                                     analysis->options.form == REPORT_TEXT ? rows : 0);
    }
    if (!event.is_timed && event.functions.count &&
        event.functions.items[0].self.count == event.total.count)
        event.attributed = rank_functions(rollup, profile, true, limit);
    if (profile == analysis->main)
        found->main = event;
    event.functions.count = MIN(event.functions.count, FUNCTIONS_PER_EVENT);
    vec_push(&found->events, event);
    vec_push(&found->ranked, event);
}

static int by_samples(const void *left, const void *right)
{
    const struct sampled_event *a = left, *b = right;
    int order = ORDER(b->is_timed, a->is_timed) ?: ORDER(b->total.count, a->total.count);
    return order ?: strcmp(a->name, b->name);
}

static int by_line_cost(const void *left, const void *right)
{
    const struct tally *a = left, *b = right;
    return ORDER(b->amount.cost, a->amount.cost) ?: ORDER(a->stack, b->stack);
}

static void find_lines(struct tallies *lines, const struct profile *profile,
                       const struct catalog *catalog)
{
    struct intern ids = {0};
    vec_each (tally, &profile->stacks) {
        uint32_t stack = tally->stack;
        while (stack && !stack_line(catalog, stack)->number)
            stack = catalog->stacks.items[stack].parent;
        if (!stack)
            continue;
        /* A line is the same one whether or not its function was inlined. */
        const struct source_line *line = stack_line(catalog, stack);
        uint64_t key[] = {catalog->stacks.items[stack].function, (uintptr_t)line->file,
                          line->number};
        struct tally *row = vec_at(lines, intern_bytes(&ids, key, sizeof key) - 1);
        row->stack = row->stack ?: stack;
        amount_add(&row->amount, &tally->amount);
    }
    intern_free(&ids);
    vec_sort(lines, by_line_cost);
}

static void find(void *value, struct analysis *analysis)
{
    struct profile_finding *found = value;
    analysis->has_answer |= analysis->totals->profiles.count > 1;
    struct rollup rollup = rollup_new(analysis->catalog);
    vec_each (profile, &analysis->totals->profiles)
        add_event(found, profile, analysis, &rollup);
    rollup_free(&rollup);
    vec_sort(&found->ranked, by_samples);
    found->has_stacks = profile_has_stacks(analysis->main, analysis->catalog);
    vec_each (function, &found->main.attributed)
        if (!function->is_wrapper && function->total.cost)
            vec_push(&found->by_total, *function);
    vec_sort(&found->by_total, by_total_cost);
    found->wants_lines = analysis->input->lines;
    if (found->wants_lines)
        find_lines(&found->lines, analysis->main, analysis->catalog);
}

static void release(void *value)
{
    struct profile_finding *found = value;
    vec_each (event, &found->events) {
        if (event->attributed.items != event->functions.items)
            vec_free(&event->attributed);
        vec_free(&event->functions);
    }
    vec_free(&found->events);
    vec_free(&found->ranked);
    vec_free(&found->by_total);
    call_tree_free(&found->tree);
    vec_free(&found->lines);
}

const struct finder profile_finder = {sizeof(struct profile_finding), .find = find,
                                      .free = release};
