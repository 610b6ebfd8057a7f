/* Prunes a tree of calls to the rows that are worth showing. */
#pragma once

#include "analysis/rollup.h"

/* The rollup must have been summed. Small branches are left out of the outline until it has no more
 * than `outline_rows`. Stacks with their recursion folded are added to the catalog. */
struct call_tree call_tree_make(const struct rollup *rollup, struct catalog *catalog,
                                size_t outline_rows);
void call_tree_free(struct call_tree *tree);
