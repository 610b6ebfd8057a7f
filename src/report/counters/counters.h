/* The range of values that each counter took. Values that are not finite are left out. */
#pragma once

#include "analysis/rows.h"

struct counter_total {
    uint32_t track;
    uint64_t count;
    double least, mean, most, last;
    double sum, weight; /* A value that was measured over an interval weighs as long as that is. */
};

struct counters {
    TABLE_OF(struct counter_total); /* In the order of their tracks. */
};
