#include "analysis/branches.h"

static uint64_t end_key(const struct branch_end *end)
{
    return (uint64_t)end->function << 32 | end->offset;
}

static uint64_t end_id(struct branches *branches, const struct branch_end *end)
{
    uint64_t id = map_number(&branches->end_ids, end_key(end));
    if (!id)
        map_set_number(&branches->end_ids, end_key(end), id = branches->end_ids.count + 1);
    return id;
}

void branches_add(struct branches *branches, const struct event *sample)
{
    for (uint32_t i = 0; i < sample->sample.branch_count; i++) {
        const struct branch *branch = &sample->sample.branches[i];
        uint64_t key = end_id(branches, &branch->from) << 32;
        key |= end_id(branches, &branch->to);
        size_t place = map_number(&branches->places, key);
        if (!place) {
            vec_push(&branches->totals,
                     (struct branch_total){.from = branch->from, .to = branch->to});
            map_set_number(&branches->places, key, place = branches->totals.count);
        }
        branches->totals.items[place - 1].count++;
        branches->totals.items[place - 1].mispredicted += branch->mispredicted;
        branches->mispredicted += branch->mispredicted;
    }
    branches->count += sample->sample.branch_count;
}

void branches_free(struct branches *branches)
{
    vec_free(&branches->totals);
    map_free(&branches->end_ids);
    map_free(&branches->places);
}

static int by_count(const void *left, const void *right)
{
    const struct branch_total *a = left, *b = right;
    return ORDER(b->count, a->count) ?: ORDER(end_key(&a->from), end_key(&b->from)) ?: ORDER(end_key(&a->to), end_key(&b->to));
}

static int by_mispredictions(const void *left, const void *right)
{
    const struct branch_total *a = left, *b = right;
    return ORDER(b->mispredicted, a->mispredicted) ?: by_count(a, b);
}

struct branch_list branches_hot(const struct branches *branches, const struct catalog *catalog)
{
    struct branch_list list = {0};
    /* The hardware's unused slots have neither end in any module. */
    vec_each (total, &branches->totals)
        if (catalog->functions.items[total->from.function].module ||
            catalog->functions.items[total->to.function].module)
            vec_push(&list, *total);
    vec_sort(&list, by_count);
    return list;
}

struct branch_list branches_mispredicted(const struct branches *branches)
{
    struct branch_list list = {0};
    vec_each (total, &branches->totals)
        if (total->mispredicted)
            vec_push(&list, *total);
    vec_sort(&list, by_mispredictions);
    return list;
}
