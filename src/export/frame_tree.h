/* Merged totals as a tree of labels. What reads the same is one node, whichever thread, build or
 * machine it came from. */
#pragma once

#include "analysis/merged.h"

enum frame_kind { FRAME_USER, FRAME_INLINED, FRAME_KERNEL, FRAME_PROCESS, FRAME_NOTE };

struct frame_node {
    const char *label; /* Printable. */
    enum frame_kind kind;
    uint32_t parent; /* Has a lower index. */
    uint32_t depth;
    struct merged_amount self, total;
};

struct frame_tree {
    VEC(struct frame_node) nodes; /* The first is the root, which has the totals. */
    VEC(uint32_t) ends;           /* The nodes that have a count of their own, as first met. */
    struct intern labels;
};

/* With `by_process`, the first level is the name of the process. */
struct frame_tree frame_tree_make(const struct merged *merged, bool by_process);
void frame_tree_free(struct frame_tree *tree);
