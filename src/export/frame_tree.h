/* Rolls up a merged profile by the text of its frames, for flame graphs. Frames that read the same
 * are one node, whichever thread, build or machine they came from. */
#pragma once

#include "analysis/merged.h"
#include "analysis/rollup.h"

enum frame_kind { FRAME_USER, FRAME_INLINED, FRAME_KERNEL, FRAME_PROCESS, FRAME_NOTE };

struct frame_tree {
    struct rollup rollup;
    VEC(uint32_t) ends; /* The nodes that have a count of their own, in the order that they came. */
    struct intern texts;
    struct map labels; /* By function and line. */
};

/* With `by_process`, the first level is the name of the process. */
struct frame_tree frame_tree_make(const struct merged *merged, bool by_process);
void frame_tree_free(struct frame_tree *tree);

/* The text is printable, and belongs to the tree. */
const char *frame_text(const struct frame_tree *tree, const struct rollup_node *node);
enum frame_kind frame_kind(const struct frame_tree *tree, const struct rollup_node *node);
