/* The totals of traced calls, zones and GPU work, and the slowest single calls. */
#pragma once

#include <stdio.h>

#include "analysis/rows.h"

struct slices {
    const struct slice_table *tables; /* By kind, and ranked by self time. */
    size_t gpu_contexts;              /* How many rows of GPU work are hardware contexts. */

    /* By kind. The first is the number of frames to share its time among, or 0. The second says
     * that its slices cover much less than the range does. */
    uint64_t frames[SLICE_KIND_END];
    bool is_partial[SLICE_KIND_END];

    /* The calls by their longest. Those with fewer whole calls than this are not worth a line. */
    VEC(struct slice_total) slowest;
    uint64_t notable_count;
};

struct json;

/* These print such tables within an explanation. The first leaves out short rows. */
void print_largest_slices(FILE *out, const struct slice_table *tables, size_t rows,
                          uint64_t notable_ns);
void json_slice_tables(struct json *json, const struct catalog *catalog,
                       const struct slice_table *tables);
