#include "analysis/comparison.h"

#include "base/units.h"

#define MAX_FUNCTIONS 10

/* Growth under this share of the range, or of fewer samples, is not worth a line. */
#define SMALLEST_SHARE 0.01
#define FEWEST_SAMPLES 3

struct amount {
    double range_ns, usual_ns;
};

struct search {
    const struct catalog *catalog;
    size_t count;
    struct amount *own, *subtree; /* By stack. */
    struct amount *functions;
    double sample_ns;
};

static double grew(struct amount amount)
{
    return amount.range_ns - amount.usual_ns;
}

/* How much of it is new. */
static double novelty(struct amount amount)
{
    return amount.range_ns > 0 ? grew(amount) / amount.range_ns : 0;
}

static void add(struct amount *sum, struct amount more)
{
    sum->range_ns += more.range_ns;
    sum->usual_ns += more.usual_ns;
}

static struct amount amount_of(uint64_t range_ns, uint64_t whole_ns, double scale)
{
    return (struct amount){(double)range_ns, (double)minus(whole_ns, range_ns) * scale};
}

static struct growth growth_of(uint32_t stack, struct amount amount)
{
    return (struct growth){stack, (uint64_t)MIN(amount.range_ns, 1e18),
                           (uint64_t)MIN(amount.usual_ns, 1e18)};
}

static void add_up(struct search *search)
{
    const struct stack_node *nodes = search->catalog->stacks.items;
    uint32_t *counted_for = must_calloc(search->catalog->functions.count, sizeof *counted_for);
    memset(search->subtree, 0, search->count * sizeof *search->subtree);
    memset(search->functions, 0, search->catalog->functions.count * sizeof *search->functions);
    for (uint32_t leaf = STACK_CUT + 1; leaf < search->count; leaf++) {
        struct amount own = search->own[leaf];
        for (uint32_t stack = leaf; stack > STACK_CUT && own.range_ns + own.usual_ns > 0;
             stack = nodes[stack].parent) {
            add(&search->subtree[stack], own);
            if (counted_for[nodes[stack].function] != leaf)
                add(&search->functions[nodes[stack].function], own);
            counted_for[nodes[stack].function] = leaf;
        }
    }
    free(counted_for);
}

static bool stands_out(const struct search *search, struct amount amount, double floor_ns)
{
    /* A count of n samples varies by about its square root. */
    double samples = grew(amount) / search->sample_ns;
    return grew(amount) >= floor_ns && samples >= FEWEST_SAMPLES &&
           samples * samples >= 9 * amount.usual_ns / search->sample_ns;
}

/* The callers of a guilty function grow as much as it does, and so may a helper that it shares with
 * others; but less of their time is new. */
static uint32_t most_telling_stack(const struct search *search, double floor_ns)
{
    const struct stack_node *nodes = search->catalog->stacks.items;
    uint32_t best = 0;
    double best_score = 0;
    for (uint32_t stack = STACK_CUT + 1; stack < search->count; stack++) {
        struct amount amount = search->functions[nodes[stack].function];
        double score = grew(amount) * novelty(amount);
        if (!stands_out(search, amount, floor_ns) || grew(search->subtree[stack]) <= 0)
            continue;
        if (score > best_score || (nodes[stack].function == nodes[best].function &&
                                   grew(search->subtree[stack]) > grew(search->subtree[best]))) {
            best = stack;
            best_score = score;
        }
    }
    return best;
}

/* Follows the growth down while a callee has much of it and is no less new, but not out of the
 * program's own code and into a library's or the kernel's. */
static uint32_t narrow(const struct search *search, uint32_t stack)
{
    const struct catalog *catalog = search->catalog;
    const struct stack_node *nodes = catalog->stacks.items;
    for (;;) {
        uint32_t heaviest = 0;
        for (uint32_t child = stack + 1; child < search->count; child++)
            if (nodes[child].parent == stack &&
                grew(search->subtree[child]) > grew(search->subtree[heaviest]))
                heaviest = child;
        const char *path = stack_module(catalog, heaviest)->path;
        bool is_system = path[0] == '[' || strstr(path, "/libc.so");
        if (!heaviest || grew(search->subtree[heaviest]) < 0.4 * grew(search->subtree[stack]) ||
            novelty(search->functions[nodes[heaviest].function]) <
                novelty(search->functions[nodes[stack].function]) - 0.05 ||
            (is_system && !stack_is_startup(catalog, stack)))
            return stack;
        stack = heaviest;
    }
}

static void leave_out(struct search *search, uint32_t function)
{
    const struct stack_node *nodes = search->catalog->stacks.items;
    bool *is_below = must_calloc(search->count, sizeof *is_below);
    for (uint32_t stack = 1; stack < search->count; stack++) {
        is_below[stack] = is_below[nodes[stack].parent] || nodes[stack].function == function;
        if (is_below[stack])
            search->own[stack] = (struct amount){0};
    }
    free(is_below);
}

static uint64_t cost_at(const struct summary *summary, const struct profile *unit, size_t stack)
{
    return profile_cost(unit, tallies_get(&summary->main->stacks, stack));
}

static void find_functions(struct growth_list *found, const struct catalog *catalog,
                           const struct summary *range, const struct summary *whole, double scale,
                           double floor_ns)
{
    size_t count = whole->stacks.count;
    const struct profile *profile = whole->main;
    if (!profile->is_timed)
        floor_ns = (double)profile_cost(profile, range->main->total) * SMALLEST_SHARE;
    struct search search = {
        .catalog = catalog,
        .count = count,
        .own = must_calloc(count, sizeof(struct amount)),
        .subtree = must_calloc(count, sizeof(struct amount)),
        .functions = must_calloc(catalog->functions.count, sizeof(struct amount)),
        .sample_ns =
            (double)MAX(profile_cost(profile, profile->total) / MAX(profile->total.samples, 1), 1),
    };
    for (size_t stack = 0; stack < count; stack++)
        add(&search.own[catalog->stacks.items[stack].plain],
            amount_of(cost_at(range, profile, stack), cost_at(whole, profile, stack), scale));
    for (size_t round = 0; round < MAX_FUNCTIONS; round++) {
        add_up(&search);
        uint32_t stack = most_telling_stack(&search, floor_ns);
        if (!stack)
            break;
        stack = narrow(&search, stack);
        uint32_t function = catalog->stacks.items[stack].function;
        if (stands_out(&search, search.functions[function], floor_ns))
            vec_push(found, growth_of(stack, search.functions[function]));
        leave_out(&search, function);
    }
    free(search.own);
    free(search.subtree);
    free(search.functions);
}

static void find_waits(struct growth_list *found, const struct catalog *catalog,
                       const struct summary *range, const struct summary *whole, double scale,
                       double floor_ns)
{
    struct wait_list in_range = summary_waits(range, catalog),
                     in_whole = summary_waits(whole, catalog);
    uint64_t *whole_ns = must_calloc(catalog->stacks.count, sizeof *whole_ns);
    vec_each (site, &in_whole)
        whole_ns[site->stack] = site->total.blocked_ns;
    vec_each (site, &in_range) {
        struct amount amount = amount_of(site->total.blocked_ns, whole_ns[site->stack], scale);
        /* An idle thread's wait always wavers a little. */
        if (grew(amount) >= floor_ns && novelty(amount) >= 0.1)
            vec_push(found, growth_of(site->stack, amount));
    }
    free(whole_ns);
    vec_free(&in_range);
    vec_free(&in_whole);
}

static int by_growth(const void *left, const void *right)
{
    return ORDER(growth_ns(right), growth_ns(left));
}

void comparison_make(struct comparison *comparison, const struct catalog *catalog,
                     struct compared range, struct compared whole)
{
    *comparison = (struct comparison){.rest_ns = whole.length_ns - range.length_ns};
    double scale = (double)range.length_ns / (double)comparison->rest_ns;
    double floor_ns = (double)range.length_ns * SMALLEST_SHARE;
    find_functions(&comparison->functions, catalog, range.summary, whole.summary, scale, floor_ns);
    find_waits(&comparison->waits, catalog, range.summary, whole.summary, scale, floor_ns);
    vec_sort(&comparison->functions, by_growth);
    vec_sort(&comparison->waits, by_growth);
    for (unsigned state = 0; state < THREAD_STATE_END; state++)
        comparison->states[state] = growth_of(
            0, amount_of(range.summary->state_ns[state], whole.summary->state_ns[state], scale));
}

void comparison_free(struct comparison *comparison)
{
    vec_free(&comparison->functions);
    vec_free(&comparison->waits);
}
