#include "analysis/functions.h"

#include "base/file.h"

bool stack_is_startup(const struct catalog *catalog, uint32_t stack)
{
    const struct stack_node *node = &catalog->stacks.items[stack];
    if (!node->complete || node->depth > 3 || stack_module(catalog, stack)->is_kernel)
        return false;
    return node->depth <= 1 ||
           (strncmp(path_base(stack_module(catalog, stack)->path), "libc.so", 7) == 0 &&
            stack_is_startup(catalog, node->parent));
}

static int by_self_cost(const void *left, const void *right)
{
    const struct function_total *a = left, *b = right;
    return a->self_cost != b->self_cost ? ORDER(b->self_cost, a->self_cost)
                                        : function_by_total_cost(a, b);
}

int function_by_total_cost(const void *left, const void *right)
{
    const struct function_total *a = left, *b = right;
    return a->total_cost != b->total_cost ? ORDER(b->total_cost, a->total_cost)
                                          : ORDER(a->function, b->function);
}

struct row {
    struct function_total total;
    const struct tally *counted_for; /* The stack whose samples it has had. */
    uint64_t largest_call;
};

struct table {
    const struct catalog *catalog;
    VEC(struct row) rows;
    struct map places; /* By function. A file may have many events, each with few of them. */
    struct map calls;  /* The cost of each pair of caller and callee. */
};

static void add_stack(struct table *table, uint32_t leaf, const struct tally *own, uint64_t cost)
{
    const struct catalog *catalog = table->catalog;
    uint32_t callee = 0;
    for (uint32_t stack = leaf; stack > STACK_CUT; stack = catalog->stacks.items[stack].parent) {
        uint32_t function = catalog->stacks.items[stack].function;
        size_t place = map_number(&table->places, function);
        if (!place)
            map_set_number(&table->places, function, place = table->rows.count + 1);
        struct row *row = vec_at(&table->rows, place - 1);
        struct function_total *total = &row->total;
        if (!callee) {
            sample_total_add(&total->self, own->total);
            total->self_cost += cost;
        } else if (row->counted_for != own) {
            uint64_t pair = (uint64_t)function << 32 | callee;
            uint64_t call = map_number(&table->calls, pair) + cost;
            map_set_number(&table->calls, pair, MAX(call, 1));
            row->largest_call = MAX(row->largest_call, call);
        }
        if (row->counted_for != own) {
            total->is_wrapper =
                (total->is_wrapper || !total->function) && stack_is_startup(catalog, stack);
            total->function = function;
            sample_total_add(&total->total, own->total);
            total->total_cost += cost;
        }
        row->counted_for = own;
        callee = function;
    }
}

struct function_list profile_functions(const struct profile *profile, const struct catalog *catalog,
                                       bool skip_kernel)
{
    struct table table = {.catalog = catalog};
    vec_each (own, &profile->stacks) {
        uint32_t leaf = (uint32_t)own->key;
        uint32_t user = skip_kernel ? catalog_user_stack(catalog, leaf) : 0;
        add_stack(&table, user > STACK_CUT ? user : leaf, own, profile_cost(profile, own->total));
    }
    struct function_list list = {0};
    vec_each (row, &table.rows) {
        if (!row->total.function)
            continue;
        uint64_t cost = row->total.total_cost;
        row->total.is_wrapper |= row->largest_call >= cost - cost / 100;
        vec_push(&list, row->total);
    }
    vec_sort(&list, by_self_cost);
    map_free(&table.calls);
    map_free(&table.places);
    vec_free(&table.rows);
    return list;
}
