#include "analysis/call_tree.h"

struct node {
    uint64_t self, total;
    uint32_t first_child, next_sibling;
};

static int by_rising_total(const void *left, const void *right, void *context)
{
    const struct node *nodes = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return nodes[a].total != nodes[b].total ? ORDER(nodes[a].total, nodes[b].total) : ORDER(b, a);
}

/* Links the nodes of `floor` or more to their parents, largest first. */
static void link_children(struct node *nodes, size_t count, const struct catalog *catalog,
                          uint64_t floor)
{
    struct stack_path kept = {0};
    for (uint32_t stack = 1; stack < count; stack++)
        if (nodes[stack].total >= floor)
            vec_push(&kept, stack);
    if (kept.items)
        qsort_r(kept.items, kept.count, sizeof *kept.items, by_rising_total, nodes);
    vec_each (stack, &kept) {
        struct node *parent = &nodes[catalog->stacks.items[*stack].parent];
        nodes[*stack].next_sibling = parent->first_child;
        parent->first_child = *stack;
    }
    vec_free(&kept);
}

struct pruning {
    const struct node *nodes;
    uint64_t floor;
    struct tree_options options;
    struct tree_rows rows;
};

static bool is_kept(const struct pruning *pruning, uint32_t stack)
{
    return stack && pruning->nodes[stack].total >= pruning->floor;
}

static uint32_t end_of_run(const struct pruning *pruning, uint32_t first)
{
    const struct node *nodes = pruning->nodes;
    for (uint32_t last = first;; last = nodes[last].first_child) {
        uint32_t child = nodes[last].first_child;
        if (!pruning->options.join_runs || !is_kept(pruning, child) ||
            is_kept(pruning, nodes[child].next_sibling) ||
            nodes[child].total < nodes[first].total - nodes[first].total / 20)
            return last;
    }
}

static void add_rows(struct pruning *pruning, uint32_t parent, uint32_t depth)
{
    const struct node *nodes = pruning->nodes;
    for (uint32_t first = nodes[parent].first_child;
         is_kept(pruning, first) && pruning->rows.count <= pruning->options.max_rows;
         first = nodes[first].next_sibling) {
        uint32_t last = end_of_run(pruning, first);
        vec_push(&pruning->rows,
                 (struct tree_row){first, last, depth, nodes[first].total, nodes[last].self});
        add_rows(pruning, last, depth + 1);
    }
}

/* Each stack's place in the tree: without lines, and with `fold`, with each run of recursive calls
 * made one. */
static uint32_t *find_places(size_t count, struct catalog *catalog, bool fold)
{
    uint32_t *places = must_calloc(count, sizeof *places);
    for (uint32_t stack = 1; stack < count; stack++) {
        struct stack_node node = catalog->stacks.items[stack];
        uint32_t above = places[node.parent];
        bool recurs = fold && above && catalog->stacks.items[above].function == node.function;
        places[stack] = recurs                 ? above
                        : above == node.parent ? node.plain
                                               : catalog_stack(catalog, above, node.function);
    }
    return places;
}

struct tree_rows call_tree(const struct summary *summary, struct catalog *catalog,
                           struct tree_options options)
{
    uint32_t *places = find_places(summary->stacks.count, catalog, options.join_runs);
    size_t count = catalog->stacks.count;
    struct node *nodes = must_calloc(count, sizeof *nodes);
    vec_each (own, &summary->main->stacks)
        if (own->key)
            nodes[places[own->key]].self +=
                options.with_blocked ? own->total.cpu_ns : profile_cost(summary->main, own->total);
    for (size_t stack = 1; stack < summary->stacks.count && options.with_blocked; stack++)
        nodes[places[stack]].self += summary->stacks.items[stack].blocked_ns;
    free(places);
    for (size_t stack = count; stack-- > 1;) {
        nodes[stack].total += nodes[stack].self;
        nodes[catalog->stacks.items[stack].parent].total += nodes[stack].total;
    }
    struct pruning pruning = {
        .nodes = nodes, .floor = nodes[0].total / 200 + 1, .options = options};
    link_children(nodes, count, catalog, pruning.floor);
    for (;;) {
        pruning.rows.count = 0;
        add_rows(&pruning, 0, 0);
        /* When even the largest branch is too long, its start is all there is room for. */
        if (pruning.rows.count <= options.max_rows || pruning.floor > nodes[0].total / 2)
            break;
        pruning.floor += pruning.floor / 10 + 1;
    }
    pruning.rows.count = MIN(pruning.rows.count, options.max_rows);
    free(nodes);
    return pruning.rows;
}
