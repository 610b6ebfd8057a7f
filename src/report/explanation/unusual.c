#include "report/explanation/unusual.h"
#include "report/find.h"

#include "event/plumbing.h"
#include "event/trigger.h"

/* With fewer samples than this, the others could be in a function often and never be seen there. */
#define FEWEST_SAMPLES 20

/* A function is unusual if the others spend less than this part of their time in it. */
#define UNUSUAL_DIVISOR 50

/* The functions on a span's heaviest path, and the others' time in each. */
struct candidate {
    uint32_t function;
    uint64_t own_ns;
    int64_t others_ns;
    uint64_t counted_for; /* A recursive function counts once for each stack. */
};

struct contrast {
    const struct catalog *catalog;
    uint32_t under; /* The trigger's function, or 0. */
    struct {
        TABLE_OF(struct candidate);
    } candidates;
    int64_t others_ns, others_samples;
    uint64_t stacks_seen;
};

static void count(struct contrast *contrast, uint32_t stack, int64_t ns, int64_t samples)
{
    const struct stack_node *nodes = contrast->catalog->stacks.items;
    uint32_t top = stack;
    while (contrast->under && top && nodes[top].function != contrast->under)
        top = nodes[top].parent;
    if (!top)
        return;
    contrast->others_ns += ns;
    contrast->others_samples += samples;
    for (contrast->stacks_seen++; stack; stack = nodes[stack].parent) {
        struct candidate *candidate = table_find(&contrast->candidates, nodes[stack].function);
        if (candidate && candidate->counted_for != contrast->stacks_seen) {
            candidate->counted_for = contrast->stacks_seen;
            candidate->others_ns += ns;
        }
    }
}

/* Several triggers can time one stretch of a thread, which must be taken off the totals only once.
 * This gives the first stretch from `from_ns` on that any of them covers, or an empty one. */
static struct range next_slow_stretch(const struct explanations *explanations, uint32_t thread,
                                      uint64_t from_ns)
{
    struct range next = {UINT64_MAX, UINT64_MAX};
    vec_each (slow, explanations) {
        struct range span = trigger_span(&slow->trigger);
        span.start_ns = MAX(span.start_ns, from_ns);
        if (slow->trigger.thread == thread && span.start_ns < MIN(span.end_ns, next.start_ns))
            next = span;
    }
    return next;
}

static void take_off(struct contrast *contrast, const struct analysis *analysis, uint32_t thread,
                     struct range span)
{
    for (struct index_walk walk = index_walk(analysis->index, INDEX_SAMPLES, thread, span);
         index_next(&walk);)
        if (walk.at.name == analysis->main->event)
            count(contrast, walk.at.stack, -(int64_t)walk.at.dur_ns, -1);
    for (struct index_walk walk = index_walk(analysis->index, INDEX_STATES, thread, span);
         contrast->under && index_next(&walk);)
        if (walk.at.state == THREAD_BLOCKED)
            count(contrast, walk.at.stack, -(int64_t)walk.at.dur_ns, 0);
}

static void count_others(struct contrast *contrast, const struct explanations *explanations,
                         const struct analysis *analysis)
{
    vec_each (tally, &analysis->main->stacks)
        count(contrast, tally->stack, (int64_t)tally->amount.ns, (int64_t)tally->amount.count);
    vec_each (tally, &analysis->totals->waits.stacks)
        count(contrast, contrast->under ? tally->stack : 0, (int64_t)tally->amount.ns, 0);
    vec_each (slow, explanations) {
        uint32_t thread = slow->trigger.thread;
        const struct explanation *first = explanations->items;
        while (first->trigger.thread != thread)
            first++;
        for (struct range span = next_slow_stretch(explanations, thread, 0);
             first == slow && span.start_ns < span.end_ns;
             span = next_slow_stretch(explanations, thread, span.end_ns))
            take_off(contrast, analysis, thread, span);
    }
}

static struct unusual find_unusual(const struct explanation *explanation,
                                   const struct explanations *explanations,
                                   const struct analysis *analysis)
{
    const struct catalog *catalog = analysis->catalog;
    struct contrast contrast = {
        catalog, .under = catalog->stacks.items[explanation->trigger.stack].function};
    vec_each (row, &explanation->tree.calls) {
        if (row->total <= explanation->trigger.dur_ns / 2)
            break;
        uint32_t function = catalog->stacks.items[row->first].function;
        if (frame_rank(catalog, row->first) != FRAME_OF_RUNTIME)
            *table_at(&contrast.candidates, function) =
                (struct candidate){.function = function, row->total};
    }
    if (contrast.candidates.count)
        count_others(&contrast, explanations, analysis);
    struct unusual unusual = {0};
    vec_each (candidate, &contrast.candidates)
        if (!unusual.function && contrast.others_samples >= FEWEST_SAMPLES &&
            contrast.others_ns > 0 && candidate->others_ns < contrast.others_ns / UNUSUAL_DIVISOR)
            unusual = (struct unusual){candidate->function, candidate->own_ns,
                                       (uint64_t)MAX(candidate->others_ns, 0),
                                       (uint64_t)contrast.others_ns};
    table_free(&contrast.candidates);
    return unusual;
}

void explanations_find_unusual(struct explanations *explanations, const struct analysis *analysis)
{
    vec_each (explanation, explanations)
        if (!explanation->trigger.trigger.goroutine) /* The totals lack the others' parked time. */
            explanation->unusual = find_unusual(explanation, explanations, analysis);
}
