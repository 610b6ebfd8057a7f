/* Adds up slices by name, and frames by track. `tables` is an array with a table for each kind of
 * slice, and all zeros is an empty one. */
#pragma once

#include "analysis/rows.h"

/* Ranking puts the most self time first. Nothing can be added after it. */
void slice_tables_add(struct slice_table *tables, const struct event *event);
void slice_tables_rank(struct slice_table *tables);
void slice_tables_free(struct slice_table *tables);

/* Breaks a tie between two rows. */
int slice_totals_by_count(const struct slice_total *a, const struct slice_total *b);

/* How many rows of a table of GPU work are hardware contexts, and not a program's passes. */
size_t slice_table_contexts(const struct slice_table *gpu, const struct catalog *catalog);
