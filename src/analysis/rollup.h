/* Rolls amounts up their stacks into a tree of calls, where each node has its own amount and that
 * of all beneath it. Tables of functions, call trees, comparisons and flame graphs are all read off
 * such a tree. */
#pragma once

#include "analysis/rows.h"

struct rollup_node {
    uint32_t parent; /* It has a lower index. */
    uint32_t depth;
    uint32_t stack; /* The first that led here; 0 for a node that is not a frame. */
    uint32_t label;
    struct amount self;
    struct amount total; /* Not set until rollup_sum(). */
};

struct rollup_place {
    uint32_t top, node;
};

struct rollup {
    const struct catalog *catalog;
    VEC(struct rollup_node) nodes; /* The first is the root. */

    /* If this is set, it numbers the stack's last frame, and siblings with the same number are one
     * node. Otherwise each stack is a node, and `top` must be the root. */
    uint32_t (*label)(struct rollup *rollup, uint32_t stack);

    struct map by_label;
    VEC(struct rollup_place) places; /* By stack: where it was last put. */
    struct stack_path missing;
};

struct rollup rollup_new(const struct catalog *catalog);
void rollup_free(struct rollup *rollup);

/* Empties one that has no labels. For many small trees, this is much cheaper than making each anew.
 */
void rollup_clear(struct rollup *rollup);

/* Each gives the index of a node, and adds the nodes that are missing. The first is for the stack,
 * hung beneath the node `top`. The second is for a level that is no frame, such as a process. */
uint32_t rollup_place(struct rollup *rollup, uint32_t top, uint32_t stack);
uint32_t rollup_child(struct rollup *rollup, uint32_t parent, uint32_t label);

/* Adds to the own amount of the stack's node, without regard to source lines. */
void rollup_add(struct rollup *rollup, uint32_t stack, const struct amount *amount);

/* Works out every total. It can be called again after own amounts have changed. */
void rollup_sum(struct rollup *rollup);

/* The node of a stack that was added, or of one of its callers; or NULL. */
const struct rollup_node *rollup_find(const struct rollup *rollup, uint32_t stack);

/* A table by function id, for the caller to free. */
struct function_totals rollup_functions(const struct rollup *rollup);
