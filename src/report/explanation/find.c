#include "report/find.h"
#include "analysis/call_tree.h"
#include "analysis/causes/causes.h"
#include "analysis/causes/sentence.h"
#include "event/trigger.h"
#include "report/explanation/outline.h"
#include "report/explanation/unusual.h"

void explanations_plan(struct explanations *explanations, struct analysis *analysis)
{
    struct range range = analysis->range;
    vec_each (explanation, explanations) {
        struct event *trigger = &explanation->trigger;
        struct range span = explanation->whole = trigger_span(trigger);
        trigger->open_start |= span.start_ns < range.start_ns;
        trigger->open_end |= span.end_ns > range.end_ns;
        span = (struct range){MAX(span.start_ns, range.start_ns), MIN(span.end_ns, range.end_ns)};
        trigger->trigger.lead_ns = trigger->time_ns - span.start_ns; /* It may wrap around. */
        trigger->dur_ns = span.end_ns - span.start_ns;
        vec_push(&analysis->wanted, (struct index_request){span, trigger->tid});
        if (trigger->dur_ns < explanation->whole.end_ns - explanation->whole.start_ns)
            vec_push(&analysis->wanted, (struct index_request){explanation->whole, trigger->tid});
        if (analysis->options.explained)
            vec_push(analysis->options.explained, span);
    }
}

static struct index_walk walk_over(const struct analysis *analysis, const struct event *trigger,
                                   enum index_list list)
{
    return index_walk(analysis->index, list,
                      list == INDEX_GPU_SLICES ? (uint32_t)trigger->pid : trigger->thread,
                      trigger_span(trigger));
}

static bool is_of_kind(const struct event *trigger, const char *kind)
{
    return strcmp(trigger->trigger.kind, kind) == 0;
}

/* The part of the stack from the outermost call of the trigger's function down; or all of it, if
 * that function is not there. */
static uint32_t from_trigger(struct catalog *catalog, const struct event *trigger, uint32_t stack)
{
    if (!trigger->stack)
        return stack;
    struct stack_path path = {0};
    catalog_path(catalog, stack, &path);
    uint32_t part = 0, function = catalog->stacks.items[trigger->stack].function;
    vec_each (node, &path)
        if (part || catalog->stacks.items[*node].function == function)
            part = catalog_stack(catalog, part, catalog->stacks.items[*node].function);
    vec_free(&path);
    return part ?: stack;
}

static void add_waits(struct explanation *explanation, const struct analysis *analysis,
                      const struct stint *stint, struct rollup *rollup)
{
    struct catalog *catalog = analysis->catalog;
    const struct event *trigger = &explanation->trigger;
    uint64_t off_thread_ns =
        stint->state == THREAD_RUNNING ? 0 : stint->range.end_ns - stint->range.start_ns;
    explanation->state_ns[stint->state] += off_thread_ns;
    if (stint->state == THREAD_BLOCKED)
        rollup_add(rollup,
                   catalog_blocked_stack(catalog, from_trigger(catalog, trigger, stint->stack)),
                   &(struct amount){.cost = off_thread_ns});
    for (struct index_walk walk =
             index_walk(analysis->index, INDEX_STATES, stint->thread, stint->range);
         index_next(&walk);) {
        const struct interval *state = &walk.at;
        explanation->state_ns[state->state] += state->dur_ns;
        const struct wait *wait = index_wait(analysis->index, state);
        if (!wait)
            continue;
        uint32_t stack = from_trigger(catalog, trigger, catalog_user_stack(catalog, state->stack));
        rollup_add(rollup, catalog_blocked_stack(catalog, stack),
                   &(struct amount){.cost = state->dur_ns});
        if (wait->wake.other.name)
            wakers_add(&explanation->wakers,
                       (struct waker_total){wait->wake.other, 1, state->dur_ns});
    }
}

/* Samples say how the running time divides, and the thread's states how long it was. So the samples
 * are scaled to that time, unless much of it has none. */
static void add_samples(struct explanation *explanation, const struct analysis *analysis,
                        const struct stints *stints, struct rollup *rollup)
{
    const struct event *trigger = &explanation->trigger;
    const struct input *input = analysis->input;
    struct tallies stacks = {0};
    uint64_t sampled_ns = 0, running_ns = explanation->state_ns[THREAD_RUNNING];
    vec_each (stint, stints) {
        for (struct index_walk walk =
                 index_walk(analysis->index, INDEX_SAMPLES, stint->thread, stint->range);
             index_next(&walk);) {
            if (walk.at.name != analysis->main->event)
                continue;
            tallies_add(&stacks, walk.at.stack, 0, &(struct amount){.ns = walk.at.dur_ns});
            sampled_ns += walk.at.dur_ns;
        }
    }
    uint64_t missing_ns = minus(running_ns, sampled_ns);
    if ((analysis->main->is_timed || nominal_period_ns(&input->info)) && !input->only_event &&
        missing_ns > MAX(running_ns / 10, 3 * SECOND / MAX(input->info.sample_hz, 1)))
        explanation->unsampled_ns = missing_ns;
    uint64_t share_ns = analysis->totals->state_ns[THREAD_RUNNING]
                            ? running_ns - explanation->unsampled_ns
                            : MIN(sampled_ns, trigger->dur_ns);
    vec_each (tally, &stacks) {
        if (!tally->amount.ns)
            continue;
        uint64_t cost = (uint64_t)((unsigned __int128)share_ns * tally->amount.ns / sampled_ns);
        share_ns -= cost;
        sampled_ns -= tally->amount.ns;
        rollup_add(rollup, from_trigger(analysis->catalog, trigger, tally->stack),
                   &(struct amount){.cost = cost});
    }
    table_free(&stacks);
}

enum activity { GPU_BUSY, THREAD_WAITS, THREAD_AT_DISPLAY, ACTIVITY_END };

/* The moment at which an activity begins or ends. */
struct edge {
    uint64_t time_ns;
    enum activity activity;
    int change;
};

static int by_time(const void *left, const void *right)
{
    return ORDER(((const struct edge *)left)->time_ns, ((const struct edge *)right)->time_ns);
}

static struct gpu_verdict gpu_verdict(const struct analysis *analysis, const struct event *trigger)
{
    static const enum index_list lists[] = {INDEX_GPU_SLICES, INDEX_STATES, INDEX_SLICES};
    VEC(struct edge) edges = {0};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for (struct index_walk walk = walk_over(analysis, trigger, lists[i]); index_next(&walk);) {
            struct interval at = walk.at;
            if (lists[i] != INDEX_GPU_SLICES && at.state != THREAD_BLOCKED && !at.role)
                continue;
            enum activity activity = lists[i] == INDEX_GPU_SLICES         ? GPU_BUSY
                                     : at.role == SLICE_WAITS_FOR_DISPLAY ? THREAD_AT_DISPLAY
                                                                          : THREAD_WAITS;
            vec_push(&edges, (struct edge){at.time_ns, activity, 1});
            vec_push(&edges, (struct edge){at.time_ns + at.dur_ns, activity, -1});
        }
    }
    vec_sort(&edges, by_time);
    struct gpu_verdict verdict = {.applies = true};
    uint64_t *waited_ns = verdict.waited_ns, previous_ns = 0;
    int open[ACTIVITY_END] = {0};
    vec_each (edge, &edges) {
        uint64_t step_ns = edge->time_ns - previous_ns;
        verdict.gpu_busy_ns += open[GPU_BUSY] ? step_ns : 0;
        if (open[THREAD_AT_DISPLAY] || (open[THREAD_WAITS] && open[GPU_BUSY]))
            waited_ns[open[GPU_BUSY] ? BOTTLENECK_GPU : BOTTLENECK_DISPLAY] += step_ns;
        open[edge->activity] += edge->change;
        previous_ns = edge->time_ns;
    }
    vec_free(&edges);
    waited_ns[BOTTLENECK_CPU] =
        minus(trigger->dur_ns, waited_ns[BOTTLENECK_GPU] + waited_ns[BOTTLENECK_DISPLAY]);
    verdict.largest = waited_ns[BOTTLENECK_DISPLAY] > waited_ns[BOTTLENECK_CPU] ? BOTTLENECK_DISPLAY
                                                                                : BOTTLENECK_CPU;
    if (waited_ns[BOTTLENECK_GPU] >= waited_ns[verdict.largest])
        verdict.largest = BOTTLENECK_GPU;
    return verdict;
}

static void explain(struct explanation *explanation, const struct analysis *analysis,
                    struct rollup *rollup)
{
    const struct event *trigger = &explanation->trigger;
    bool is_frame = is_of_kind(trigger, "frame");
    explanation->title = is_of_kind(trigger, "busy")    ? "Busy"
                         : is_of_kind(trigger, "stall") ? "Stall"
                         : is_frame                     ? "Frame"
                                                        : trigger->trigger.name;
    explanation->is_instant = is_of_kind(trigger, "call") || is_of_kind(trigger, "crash");
    explanation->notable_ns = trigger->dur_ns / 20;
    for (unsigned kind = 0; kind < SLICE_KIND_END; kind++)
        explanation->slices[kind] = index_slice_table(
            analysis->index, kind, kind == SLICE_GPU ? (uint32_t)trigger->pid : trigger->thread,
            trigger_span(trigger));

    /* A hardware context belongs to no known process, and so says nothing of whose frame waited. */
    const struct slice_table *gpu = &analysis->totals->slices[SLICE_GPU];
    if (gpu->count > slice_table_contexts(gpu, analysis->catalog) &&
        (is_frame || explanation->slices[SLICE_GPU].count))
        explanation->verdict = gpu_verdict(analysis, trigger);

    struct stints stints = index_stints(analysis->index, trigger);
    vec_each (stint, &stints)
        add_waits(explanation, analysis, stint, rollup);
    wakers_rank(&explanation->wakers);
    add_samples(explanation, analysis, &stints, rollup);
    vec_free(&stints);
    rollup_sum(rollup);
}

void explanations_find(struct explanations *explanations, const struct analysis *analysis)
{
    struct rollup rollups[MAX_EXPLANATIONS];
    struct cause_search *search =
        cause_search_new(analysis->index, analysis->input, analysis->main->event);
    for (size_t i = 0; i < explanations->count; i++) {
        struct explanation *explanation = &explanations->items[i];
        rollups[i] = rollup_new(analysis->catalog);
        explain(explanation, analysis, &rollups[i]);
        explanation->causes = causes_find(search, &explanation->trigger, explanation->whole);
        if (explanation->is_instant)
            explanation->causes.summary = instant_summary(analysis->catalog, &explanation->trigger);
    }
    cause_search_free(search);
    /* The trees come last, as the stacks that they add would change how ties are broken. */
    for (size_t i = 0; i < explanations->count; i++) {
        explanations->items[i].tree =
            call_tree_make(&rollups[i], analysis->catalog,
                           analysis->options.form == REPORT_JSON ? 0 : explanations->rows);
        outline_make(&explanations->items[i], analysis->catalog);
        rollup_free(&rollups[i]);
    }
    explanations_find_unusual(explanations, analysis);
}

void explanations_free(struct explanations *explanations)
{
    vec_each (explanation, explanations) {
        call_tree_free(&explanation->tree);
        table_free(&explanation->wakers);
        vec_free(&explanation->outline);
        causes_free(&explanation->causes);
    }
    vec_free(explanations);
}
