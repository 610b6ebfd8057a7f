/* Counts the branches that came with samples. All zeros is an empty table. */
#pragma once

#include "event/catalog.h"

struct branch_total {
    struct branch_end from, to;
    uint64_t count, mispredicted;
};

struct branch_list {
    struct branch_total *items;
    size_t count, capacity;
};

struct branches {
    struct branch_list totals;
    uint64_t count, mispredicted;
    struct map end_ids, places;
};

void branches_add(struct branches *branches, const struct event *sample);
void branches_free(struct branches *branches);

/* Copies of the totals: those most taken first, or only those mispredicted, by how often. */
struct branch_list branches_hot(const struct branches *branches, const struct catalog *catalog);
struct branch_list branches_mispredicted(const struct branches *branches);
