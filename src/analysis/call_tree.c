#include "analysis/call_tree.h"

struct node {
    uint64_t self_ns, total_ns;
    uint32_t first_child, next_sibling;
};

static int by_rising_total(const void *left, const void *right, void *context)
{
    const struct node *nodes = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return nodes[a].total_ns != nodes[b].total_ns ? ORDER(nodes[a].total_ns, nodes[b].total_ns)
                                                  : ORDER(b, a);
}

/* Links the nodes of `floor_ns` or more to their parents, largest first. */
static void link_children(struct node *nodes, size_t count, const struct catalog *catalog,
                          uint64_t floor_ns)
{
    struct stack_path kept = {0};
    for (uint32_t stack = 1; stack < count; stack++)
        if (nodes[stack].total_ns >= floor_ns)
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
    uint64_t floor_ns;
    struct tree_options options;
    struct tree_rows rows;
};

static bool is_kept(const struct pruning *pruning, uint32_t stack)
{
    return stack && pruning->nodes[stack].total_ns >= pruning->floor_ns;
}

static uint32_t end_of_run(const struct pruning *pruning, uint32_t first)
{
    const struct node *nodes = pruning->nodes;
    for (uint32_t last = first;; last = nodes[last].first_child) {
        uint32_t child = nodes[last].first_child;
        if (!pruning->options.join_runs || !is_kept(pruning, child) ||
            is_kept(pruning, nodes[child].next_sibling) ||
            nodes[child].total_ns < nodes[first].total_ns - nodes[first].total_ns / 20)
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
                 (struct tree_row){first, last, depth, nodes[first].total_ns, nodes[last].self_ns});
        add_rows(pruning, last, depth + 1);
    }
}

/* Each stack's place in the tree: itself, or the same with each run of recursive calls made one. */
static uint32_t *find_places(size_t count, struct catalog *catalog, bool fold)
{
    uint32_t *places = must_calloc(count, sizeof *places);
    for (uint32_t stack = 1; stack < count; stack++) {
        struct stack_node node = catalog->stacks.items[stack];
        uint32_t above = places[node.parent];
        bool recurs = fold && above && catalog->stacks.items[above].function == node.function;
        places[stack] = recurs                 ? above
                        : above == node.parent ? stack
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
    for (size_t stack = 1; stack < summary->stacks.count; stack++) {
        const struct stack_total *own = &summary->stacks.items[stack];
        nodes[places[stack]].self_ns += own->cpu_ns + (options.with_blocked ? own->blocked_ns : 0);
    }
    free(places);
    for (size_t stack = count; stack-- > 1;) {
        nodes[stack].total_ns += nodes[stack].self_ns;
        nodes[catalog->stacks.items[stack].parent].total_ns += nodes[stack].total_ns;
    }
    struct pruning pruning = {
        .nodes = nodes, .floor_ns = nodes[0].total_ns / 200 + 1, .options = options};
    link_children(nodes, count, catalog, pruning.floor_ns);
    for (;;) {
        pruning.rows.count = 0;
        add_rows(&pruning, 0, 0);
        /* When even the largest branch is too long, its start is all there is room for. */
        if (pruning.rows.count <= options.max_rows || pruning.floor_ns > nodes[0].total_ns / 2)
            break;
        pruning.floor_ns += pruning.floor_ns / 10 + 1;
    }
    pruning.rows.count = MIN(pruning.rows.count, options.max_rows);
    free(nodes);
    return pruning.rows;
}
