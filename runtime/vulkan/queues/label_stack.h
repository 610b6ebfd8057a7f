/* The labels that are open on a queue. They may have begun in an earlier submission. */
#pragma once

#include "commands/command_log.h"

#define MAX_LABEL_DEPTH 32

struct label {
    char name[MAX_NAME_SIZE];
    bool is_hidden; /* Its begin was lost, or it has no more to show. */
    bool was_shown; /* Any further slice of it is a continuation. */
};

/* All zeros is empty. */
struct label_stack {
    struct label items[MAX_LABEL_DEPTH];
    uint32_t count;
    uint64_t excess; /* Those that are open past the limit. */
};

/* NULL past the limit. */
static inline struct label *label_stack_push(struct label_stack *stack, const char *name)
{
    if (stack->count == MAX_LABEL_DEPTH) {
        stack->excess++;
        return NULL;
    }
    struct label *label = &stack->items[stack->count++];
    name_copy(label->name, sizeof label->name, name);
    label->is_hidden = label->was_shown = false;
    return label;
}

/* NULL if the label was past the limit, or none is open. */
static inline const struct label *label_stack_pop(struct label_stack *stack)
{
    if (stack->excess) {
        stack->excess--;
        return NULL;
    }
    return stack->count ? &stack->items[--stack->count] : NULL;
}
