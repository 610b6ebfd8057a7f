#include "report/find.h"
#include "report/threads/threads.h"

static int by_running_time(const void *left, const void *right)
{
    const struct thread_total *a = left, *b = right;
    int order = ORDER(b->state_ns[THREAD_RUNNING], a->state_ns[THREAD_RUNNING]);
    return order ?: ORDER(b->samples, a->samples) ?: ORDER(a->thread, b->thread);
}

static int by_instructions(const void *left, const void *right)
{
    const struct thread_total *a = left, *b = right;
    return ORDER(b->instructions, a->instructions) ?: ORDER(a->thread, b->thread);
}

static struct group_table group(const struct analysis *analysis, enum grouping by)
{
    return (struct group_table){
        grouping_name(by), by == BY_THREAD, by == BY_PROCESS,
        groups_make(analysis->totals, analysis->main, analysis->catalog, by)};
}

static void find(void *value, struct analysis *analysis)
{
    struct threads *threads = value;
    const struct totals *totals = analysis->totals;
    const uint64_t *state_ns = threads->state_ns = totals->state_ns;
    threads->has_states =
        state_ns[THREAD_RUNNING] || state_ns[THREAD_PREEMPTED] || state_ns[THREAD_BLOCKED];
    threads->has_instructions = totals->has_instructions;
    threads->is_timed = analysis->main->is_timed;
    threads->cost = analysis->main->total.cost;
    vec_each (total, &totals->threads) {
        if (total->thread)
            vec_push(&threads->busiest, *total);
        if (total->thread && totals->has_instructions)
            vec_push(&threads->by_instructions, *total);
    }
    vec_sort(&threads->busiest, by_running_time);
    vec_sort(&threads->by_instructions, by_instructions);

    enum grouping by = analysis->options.by;
    const struct groups *cgroups = &analysis->main->cgroups;
    if (by == BY_CGROUP && cgroups->count == 1 && !cgroups->items[0].name)
        analysis->result = error_set(analysis->err,
                                     "the samples in %s do not say their cgroup (perf record needs "
                                     "--all-cgroups for that); group them --by process",
                                     analysis->input->name);
    else if (by)
        threads->asked = group(analysis, by);
    analysis->has_answer |= by != BY_NOTHING;
    if (!threads->has_states && totals->sampled.count) {
        threads->sampled = group(analysis, BY_THREAD);
        while (threads->sampled.rows.count && !vec_last(&threads->sampled.rows)->amount.cost)
            threads->sampled.rows.count--;
    }
}

static void release(void *value)
{
    struct threads *threads = value;
    vec_free(&threads->busiest);
    vec_free(&threads->by_instructions);
    table_free(&threads->asked.rows);
    table_free(&threads->sampled.rows);
}

const struct finder threads_finder = {sizeof(struct threads), .find = find, .free = release};
