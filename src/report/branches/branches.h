/* The branches that came with samples: those most taken, and those most mispredicted. */
#pragma once

#include "analysis/rows.h"

struct branch_total {
    struct branch_end from, to;
    uint64_t count, mispredicted;
};

struct branch_totals {
    TABLE_OF(struct branch_total);
};

struct branches {
    uint64_t count, mispredicted;
    struct branch_totals hot, most_mispredicted;
};
