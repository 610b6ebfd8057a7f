#include "analysis/growth.h"

#include "analysis/rollup.h"
#include "analysis/totals.h"
#include "base/units.h"

#define MAX_FUNCTIONS 10

/* Growth under this share of the range, or of fewer samples, is not worth a line. */
#define SMALLEST_SHARE 0.01
#define FEWEST_SAMPLES 3

/* Standard deviations, below which growth may be chance. */
#define DEVIATIONS 3

struct search {
    struct rollup rollup;
    struct function_totals functions;
    double floor, sample_cost, scale;
};

static double grew(struct amount amount)
{
    return (double)amount.cost - amount.usual;
}

/* How much of it is new. */
static double novelty(struct amount amount)
{
    return amount.cost ? grew(amount) / (double)amount.cost : 0;
}

struct growth growth_of(uint32_t stack, struct amount amount, bool is_wait, bool is_timed)
{
    uint64_t cost = MIN(amount.cost, (uint64_t)1e18), usual = (uint64_t)MIN(amount.usual, 1e18);
    return (struct growth){is_wait, is_timed, stack, minus(cost, usual), cost, usual};
}

static uint32_t function_of(const struct search *search, const struct rollup_node *node)
{
    return search->rollup.catalog->stacks.items[node->stack].function;
}

/* The amount of the node's function, in all of its stacks. */
static struct amount overall(const struct search *search, const struct rollup_node *node)
{
    const struct function_total *row = table_find(&search->functions, function_of(search, node));
    return row ? row->total : (struct amount){0};
}

static bool stands_out(const struct search *search, struct amount amount)
{
    /* Both counts are samples. If nothing grew, each of them fell on one side or the other by
     * chance, and this is the variance of their scaled difference. */
    double samples = grew(amount) / search->sample_cost;
    double variance = (amount.usual + search->scale * (double)amount.cost) / search->sample_cost;
    return grew(amount) >= search->floor && samples >= FEWEST_SAMPLES &&
           samples * samples >= DEVIATIONS * DEVIATIONS * variance;
}

/* The callers of a guilty function grow as much as it does, and so may a helper that it shares with
 * others; but less of their time is new. */
static const struct rollup_node *most_telling(const struct search *search)
{
    const struct rollup_node *best = NULL;
    double best_score = 0;
    for (uint32_t stack = STACK_CUT + 1; stack < search->rollup.catalog->stacks.count; stack++) {
        const struct rollup_node *node = rollup_find(&search->rollup, stack);
        if (!node || grew(node->total) <= 0 || !stands_out(search, overall(search, node)))
            continue;
        double score = grew(overall(search, node)) * novelty(overall(search, node));
        if (score > best_score || (best && function_of(search, node) == function_of(search, best) &&
                                   grew(node->total) > grew(best->total))) {
            best = node;
            best_score = score;
        }
    }
    return best;
}

/* Follows the growth down while a callee has much of it and is no less new, but not out of the
 * program's own code and into a library's or the kernel's. */
static const struct rollup_node *narrow(const struct search *search, const struct rollup_node *node)
{
    const struct rollup *rollup = &search->rollup;
    const struct rollup_node *heaviest = NULL;
    vec_each (child, &rollup->nodes)
        if (&rollup->nodes.items[child->parent] == node &&
            (!heaviest || (ORDER(grew(child->total), grew(heaviest->total))
                               ?: ORDER(heaviest->stack, child->stack)) > 0))
            heaviest = child;
    if (!heaviest || grew(heaviest->total) < 0.4 * grew(node->total) ||
        novelty(overall(search, heaviest)) < novelty(overall(search, node)) - 0.05)
        return node;
    const char *path = stack_module(rollup->catalog, heaviest->stack)->path;
    bool is_system = path[0] == '[' || strstr(path, "/libc.so");
    return is_system && !stack_is_startup(rollup->catalog, node->stack) ? node
                                                                        : narrow(search, heaviest);
}

/* Takes the function, and all that it calls, out of the search. */
static void leave_out(struct search *search, uint32_t function)
{
    bool *is_below = must_calloc(search->rollup.nodes.count, sizeof *is_below);
    for (size_t i = 1; i < search->rollup.nodes.count; i++) {
        struct rollup_node *node = &search->rollup.nodes.items[i];
        is_below[i] = is_below[node->parent] || function_of(search, node) == function;
        if (is_below[i])
            node->self = (struct amount){0};
    }
    free(is_below);
}

void growths_add_functions(struct growths *found, const struct catalog *catalog,
                           const struct tallies *samples, bool is_timed, uint64_t sample_cost,
                           double scale, uint64_t length_ns)
{
    struct search search = {
        .rollup = rollup_new(catalog), .sample_cost = (double)MAX(sample_cost, 1), .scale = scale};
    uint64_t cost = 0;
    vec_each (tally, samples) {
        rollup_add(&search.rollup, tally->stack, &tally->amount);
        cost += tally->amount.cost;
    }
    search.floor = (double)(is_timed ? length_ns : cost) * SMALLEST_SHARE;
    for (size_t round = 0; round < MAX_FUNCTIONS; round++) {
        rollup_sum(&search.rollup);
        table_free(&search.functions);
        search.functions = rollup_functions(&search.rollup);
        const struct rollup_node *node = most_telling(&search);
        if (!node)
            break;
        node = narrow(&search, node);
        if (stands_out(&search, overall(&search, node)))
            vec_push(found, growth_of(node->stack, overall(&search, node), false, is_timed));
        leave_out(&search, function_of(&search, node));
    }
    table_free(&search.functions);
    rollup_free(&search.rollup);
}

void growths_add_waits(struct growths *found, const struct catalog *catalog,
                       const struct tallies *waits, uint64_t length_ns)
{
    struct tallies sites = {0};
    vec_each (tally, waits)
        tallies_add(&sites, catalog_user_stack(catalog, tally->stack), 0, &tally->amount);
    vec_each (site, &sites) {
        /* An idle thread's wait always wavers a little. */
        if (grew(site->amount) >= (double)length_ns * SMALLEST_SHARE &&
            novelty(site->amount) >= 0.1)
            vec_push(found, growth_of(site->stack, site->amount, true, true));
    }
    table_free(&sites);
}

/* Functions whose costs are not times come first, since waits cannot be ranked among them. */
static int by_growth(const void *left, const void *right)
{
    const struct growth *a = left, *b = right;
    int order = ORDER(a->is_timed, b->is_timed) ?: ORDER(b->more, a->more) ?: ORDER(a->is_wait, b->is_wait);
    return order || !a->is_wait ? order : ORDER(b->in_range, a->in_range) ?: ORDER(a->stack, b->stack);
}

void growths_rank(struct growths *growths)
{
    vec_sort(growths, by_growth);
}
