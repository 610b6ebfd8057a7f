#include "report/find.h"
#include "analysis/growth.h"
#include "report/comparison/comparison.h"

/* The whole's tallies, each with its cost in the range and its usual one. */
static struct tallies compared(const struct profile *whole, const struct profile *range,
                               double scale)
{
    struct tallies tallies = {0};
    vec_each (tally, &whole->stacks) {
        struct amount amount = comparison_amount(whole, tally, &range->stacks, scale);
        tallies_add(&tallies, tally->stack, 0, &amount);
    }
    return tallies;
}

static void find_growths(struct growths *found, const struct analysis *analysis, double scale,
                         uint64_t range_ns)
{
    const struct profile *whole = totals_main(analysis->whole, analysis->input->info.sample_event);
    struct tallies samples = compared(whole, analysis->main, scale),
                   waits = compared(&analysis->whole->waits, &analysis->totals->waits, scale);
    growths_add_functions(found, analysis->catalog, &samples, whole->is_timed,
                          whole->total.cost / MAX(whole->total.count, 1), scale, range_ns);
    growths_add_waits(found, analysis->catalog, &waits, range_ns);
    growths_rank(found);
    table_free(&samples);
    table_free(&waits);
}

static void find(void *value, struct analysis *analysis)
{
    struct comparison *comparison = value;
    uint64_t range_ns = analysis->range.end_ns - analysis->range.start_ns,
             whole_ns = analysis->input->info.end_ns - analysis->input->info.start_ns;
    double scale = comparison_scale(range_ns, whole_ns);
    if (analysis->totals == analysis->whole || scale == 0)
        return;
    analysis->has_answer = true;
    comparison->rest_ns = whole_ns - range_ns;
    find_growths(&comparison->rows, analysis, scale, range_ns);
    for (unsigned state = 0; state < THREAD_STATE_END; state++) {
        struct amount amount = {.cost = analysis->totals->state_ns[state]};
        amount.usual = (double)minus(analysis->whole->state_ns[state], amount.cost) * scale;
        struct growth growth = growth_of(0, amount, false, true);
        comparison->usual_state_ns[state] = growth.usual;
        if (state == THREAD_PREEMPTED)
            comparison->preempted = growth;
    }
    comparison->lacked_cpu = comparison->preempted.more > range_ns / 20;
}

static void release(void *value)
{
    vec_free(&((struct comparison *)value)->rows);
}

const struct finder comparison_finder = {sizeof(struct comparison), .find = find, .free = release};
