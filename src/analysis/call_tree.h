/* Prunes a tree of calls to the rows that are worth showing. */
#pragma once

#include "analysis/rollup.h"

/* Takes a rollup that has been summed, and uses it up. Small branches are left out of the
 * outline until it has no more than `outline_rows`, which may be 0. Stacks with their recursion
 * folded are added to the catalog. */
struct call_tree call_tree_make(struct rollup *rollup, struct catalog *catalog,
                                size_t outline_rows);
void call_tree_free(struct call_tree *tree);
