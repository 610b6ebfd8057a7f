#include "analysis/call_tree.h"

#define MAX_CALL_ROWS 10000

struct links {
    uint32_t first_child, next_sibling;
};

struct pruning {
    const struct rollup_node *nodes;
    struct links *links; /* By node. */
    uint64_t floor;      /* A branch that costs less is left out. */
    bool joins_chains;
    size_t max_rows;
    struct tree_rows rows;
};

static int by_rising_total(const void *left, const void *right, void *context)
{
    const struct rollup_node *nodes = context;
    const struct rollup_node *a = &nodes[*(const uint32_t *)left],
                             *b = &nodes[*(const uint32_t *)right];
    return ORDER(a->total.cost, b->total.cost) ?: ORDER(b->stack, a->stack);
}

static bool is_kept(const struct pruning *pruning, uint32_t node)
{
    return node && pruning->nodes[node].total.cost >= pruning->floor;
}

/* Links the nodes that are kept to their parents, largest first. */
static void link_children(struct pruning *pruning, size_t count)
{
    VEC(uint32_t) kept = {0};
    for (uint32_t node = 1; node < count; node++)
        if (is_kept(pruning, node))
            vec_push(&kept, node);
    if (kept.items)
        qsort_r(kept.items, kept.count, sizeof *kept.items, by_rising_total,
                (void *)pruning->nodes);
    vec_each (node, &kept) {
        struct links *parent = &pruning->links[pruning->nodes[*node].parent];
        pruning->links[*node].next_sibling = parent->first_child;
        parent->first_child = *node;
    }
    vec_free(&kept);
}

static uint32_t end_of_chain(const struct pruning *pruning, uint32_t first)
{
    uint64_t cost = pruning->nodes[first].total.cost;
    for (uint32_t last = first;; last = pruning->links[last].first_child) {
        uint32_t child = pruning->links[last].first_child;
        if (!pruning->joins_chains || !is_kept(pruning, child) ||
            is_kept(pruning, pruning->links[child].next_sibling) ||
            pruning->nodes[child].total.cost < cost - cost / 20)
            return last;
    }
}

static void add_rows(struct pruning *pruning, uint32_t parent, uint32_t depth)
{
    const struct rollup_node *nodes = pruning->nodes;
    for (uint32_t first = pruning->links[parent].first_child;
         is_kept(pruning, first) && pruning->rows.count <= pruning->max_rows;
         first = pruning->links[first].next_sibling) {
        uint32_t last = end_of_chain(pruning, first);
        vec_push(&pruning->rows, (struct tree_row){nodes[first].stack, nodes[last].stack, depth,
                                                   nodes[first].total.cost, nodes[last].self.cost});
        add_rows(pruning, last, depth + 1);
    }
}

static struct tree_rows prune(const struct rollup *rollup, bool joins_chains, size_t max_rows)
{
    uint64_t whole = rollup->nodes.items[0].total.cost;
    struct pruning pruning = {rollup->nodes.items,
                              must_calloc(rollup->nodes.count, sizeof(struct links)),
                              whole / 200 + 1, joins_chains, .max_rows = max_rows};
    link_children(&pruning, rollup->nodes.count);
    for (;; pruning.floor += pruning.floor / 10 + 1) {
        pruning.rows.count = 0;
        add_rows(&pruning, 0, 0);
        /* When even the largest branch is too long, its start is all there is room for. */
        if (pruning.rows.count <= max_rows || pruning.floor > whole / 2)
            break;
    }
    pruning.rows.count = MIN(pruning.rows.count, max_rows);
    free(pruning.links);
    return pruning.rows;
}

/* Makes each run of recursive calls one call. Stacks are folded in the order of their ids, since
 * ids break ties between rows. */
static void fold_recursion(struct rollup *rollup, struct catalog *catalog)
{
    uint32_t *folded = must_calloc(rollup->places.count + 1, sizeof *folded);
    for (uint32_t stack = 1; stack < rollup->places.count; stack++) {
        struct stack_node node = catalog->stacks.items[stack];
        uint32_t above = folded[node.parent];
        bool recurs = above && catalog->stacks.items[above].function == node.function;
        folded[stack] = recurs                 ? above
                        : above == node.parent ? node.plain
                                               : catalog_stack(catalog, above, node.function);
    }
    VEC(struct tally) leaves = {0};
    vec_each (node, &rollup->nodes)
        if (node->self.cost)
            vec_push(&leaves, (struct tally){folded[node->stack], .amount = node->self});
    rollup_clear(rollup);
    vec_each (leaf, &leaves)
        rollup_add(rollup, leaf->stack, &leaf->amount);
    rollup_sum(rollup);
    vec_free(&leaves);
    free(folded);
}

struct call_tree call_tree_make(struct rollup *rollup, struct catalog *catalog, size_t outline_rows)
{
    struct call_tree tree = {.calls = prune(rollup, false, MAX_CALL_ROWS)};
    if (outline_rows) {
        fold_recursion(rollup, catalog);
        tree.outline = prune(rollup, true, outline_rows);
    }
    return tree;
}

void call_tree_free(struct call_tree *tree)
{
    vec_free(&tree->calls);
    vec_free(&tree->outline);
}
