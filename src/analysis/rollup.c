#include "analysis/rollup.h"

struct rollup rollup_new(const struct catalog *catalog)
{
    struct rollup rollup = {.catalog = catalog};
    vec_push(&rollup.nodes, (struct rollup_node){0});
    return rollup;
}

void rollup_free(struct rollup *rollup)
{
    vec_free(&rollup->nodes);
    map_free(&rollup->by_label);
    vec_free(&rollup->places);
    vec_free(&rollup->missing);
}

void rollup_clear(struct rollup *rollup)
{
    for (size_t node = 1; node < rollup->nodes.count; node++)
        rollup->places.items[rollup->nodes.items[node].stack].node = 0;
    rollup->nodes.count = 1;
}

static inline uint32_t append(struct rollup *rollup, uint32_t parent, uint32_t label)
{
    vec_reserve(&rollup->nodes, rollup->nodes.count + 1);
    struct rollup_node *node = &rollup->nodes.items[rollup->nodes.count];
    node->parent = parent;
    node->depth = rollup->nodes.items[parent].depth + 1;
    node->stack = 0;
    node->label = label;
    node->self = (struct amount){0};
    return (uint32_t)rollup->nodes.count++;
}

uint32_t rollup_child(struct rollup *rollup, uint32_t parent, uint32_t label)
{
    uint64_t key = map_pair(parent, label);
    uint32_t node = (uint32_t)map_number(&rollup->by_label, key);
    if (!node)
        map_set_number(&rollup->by_label, key, node = append(rollup, parent, label));
    return node;
}

uint32_t rollup_place(struct rollup *rollup, uint32_t top, uint32_t stack)
{
    vec_at(&rollup->places, stack); /* Its callers have lower ids. */
    struct rollup_place *places = rollup->places.items;
    for (; stack && !(places[stack].node && places[stack].top == top);
         stack = rollup->catalog->stacks.items[stack].parent)
        vec_push(&rollup->missing, stack);
    uint32_t node = stack ? places[stack].node : top;
    while (rollup->missing.count) {
        stack = rollup->missing.items[--rollup->missing.count];
        node = rollup->label ? rollup_child(rollup, node, rollup->label(rollup, stack))
                             : append(rollup, node, 0);
        rollup->nodes.items[node].stack = rollup->nodes.items[node].stack ?: stack;
        places[stack] = (struct rollup_place){top, node};
    }
    return node;
}

void rollup_add(struct rollup *rollup, uint32_t stack, const struct amount *amount)
{
    uint32_t node = rollup_place(rollup, 0, rollup->catalog->stacks.items[stack].plain);
    if (node)
        amount_add(&rollup->nodes.items[node].self, amount);
}

void rollup_sum(struct rollup *rollup)
{
    struct rollup_node *nodes = rollup->nodes.items;
    vec_each (node, &rollup->nodes)
        node->total = node->self;
    for (size_t i = rollup->nodes.count; i-- > 1;)
        amount_add(&nodes[nodes[i].parent].total, &nodes[i].total);
}

const struct rollup_node *rollup_find(const struct rollup *rollup, uint32_t stack)
{
    size_t node = stack < rollup->places.count ? rollup->places.items[stack].node : 0;
    return node ? &rollup->nodes.items[node] : NULL;
}

/* What rollup_functions() notes of each node. */
struct call {
    uint32_t row;  /* That of its function. */
    uint64_t cost; /* The cost that it adds to its caller's function. Recursion counts only the
                      innermost call. */
};

static void mark_wrappers(const struct rollup *rollup, const struct call *calls,
                          struct function_totals *functions)
{
    struct map costs = {0}; /* By pair of caller and callee. */
    for (size_t node = 1; node < rollup->nodes.count; node++) {
        if (!calls[node].cost)
            continue;
        uint32_t row = calls[rollup->nodes.items[node].parent].row;
        uint64_t pair = map_pair(row, calls[node].row);
        uint64_t cost = map_number(&costs, pair) + calls[node].cost;
        map_set_number(&costs, pair, MAX(cost, 1));
        struct function_total *caller = &functions->items[row];
        caller->is_wrapper |= cost >= caller->total.cost - caller->total.cost / 100;
    }
    map_free(&costs);
}

struct function_totals rollup_functions(const struct rollup *rollup)
{
    const struct rollup_node *nodes = rollup->nodes.items;
    struct function_totals functions = {0};
    vec_reserve(&functions, 1);
    struct call *calls = must_calloc(rollup->nodes.count, sizeof *calls);
    for (size_t node = 1; node < rollup->nodes.count; node++) {
        uint32_t stack = nodes[node].stack, id = rollup->catalog->stacks.items[stack].function;
        if (stack == STACK_CUT)
            continue;
        struct function_total *function = table_at(&functions, id);
        function->is_wrapper = (function->is_wrapper || !function->function) &&
                               stack_is_startup(rollup->catalog, stack);
        function->function = id;
        calls[node].row = (uint32_t)(function - functions.items);
    }
    uint32_t *counted_for = must_calloc(functions.count + 1, sizeof *counted_for);
    for (uint32_t leaf = 1; leaf < rollup->nodes.count; leaf++) {
        const struct amount *own = &nodes[leaf].self;
        if (!own->count && own->usual == 0)
            continue;
        if (nodes[leaf].stack != STACK_CUT)
            amount_add(&functions.items[calls[leaf].row].self, own);
        for (uint32_t node = leaf, callee = 0; nodes[node].stack > STACK_CUT;
             callee = node, node = nodes[node].parent) {
            if (counted_for[calls[node].row] == leaf)
                continue;
            counted_for[calls[node].row] = leaf;
            amount_add(&functions.items[calls[node].row].total, own);
            calls[callee].cost += own->cost;
        }
    }
    mark_wrappers(rollup, calls, &functions);
    free(counted_for);
    free(calls);
    return functions;
}
