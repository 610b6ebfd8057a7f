#include "report/find.h"
#include "report/branches/branches.h"

#define MAX_ROWS 1000

struct counting {
    struct branches found;
    struct branch_totals all; /* By the ids of both ends. */
    struct map end_ids;
};

static uint64_t end_key(const struct branch_end *end)
{
    return map_pair(end->function, end->offset);
}

static uint32_t end_id(struct map *ids, const struct branch_end *end)
{
    size_t id = map_number(ids, end_key(end));
    if (!id)
        map_set_number(ids, end_key(end), id = ids->count + 1);
    return (uint32_t)id;
}

static void add(void *value, const struct event *event)
{
    struct counting *counting = value;
    for (uint32_t i = 0; i < event->sample.branch_count; i++) {
        const struct branch *branch = &event->sample.branches[i];
        struct branch_total *total =
            table_at(&counting->all, map_pair(end_id(&counting->end_ids, &branch->from),
                                              end_id(&counting->end_ids, &branch->to)));
        if (!total->count++)
            *total = (struct branch_total){branch->from, branch->to, .count = 1};
        total->mispredicted += branch->mispredicted;
    }
}

static int by_count(const void *left, const void *right)
{
    const struct branch_total *a = left, *b = right;
    int order = ORDER(b->count, a->count) ?: ORDER(end_key(&a->from), end_key(&b->from));
    return order ?: ORDER(end_key(&a->to), end_key(&b->to));
}

static int by_mispredictions(const void *left, const void *right)
{
    const struct branch_total *a = left, *b = right;
    return ORDER(b->mispredicted, a->mispredicted) ?: by_count(a, b);
}

static void find(void *value, struct analysis *analysis)
{
    struct branches *branches = value;
    const struct function *functions = analysis->catalog->functions.items;
    vec_each (total, &((struct counting *)value)->all) {
        branches->count += total->count;
        branches->mispredicted += total->mispredicted;
        /* The hardware's unused slots have neither end in any module. */
        if (functions[total->from.function].module || functions[total->to.function].module)
            vec_push(&branches->hot, *total);
        if (total->mispredicted)
            vec_push(&branches->most_mispredicted, *total);
    }
    vec_sort(&branches->hot, by_count);
    vec_sort(&branches->most_mispredicted, by_mispredictions);
    branches->hot.count = MIN(branches->hot.count, MAX_ROWS);
    branches->most_mispredicted.count = MIN(branches->most_mispredicted.count, MAX_ROWS);
    analysis->has_answer |= branches->count > 0;
}

static void release(void *value)
{
    struct counting *counting = value;
    table_free(&counting->found.hot);
    table_free(&counting->found.most_mispredicted);
    table_free(&counting->all);
    map_free(&counting->end_ids);
}

const struct finder branches_finder = {sizeof(struct counting), EVENT_SAMPLE, add, .find = find,
                                       release};
