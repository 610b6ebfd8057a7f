/* Tells two calls of a function apart by what it is calling in turn. Where its code has no loop,
 * one call of it passes each place once, and in order. So a stack shows another call if it is
 * further back in that code, or at the same place with other registers. If it is at the same place
 * with the same registers, all this holds for the function that is called there. */
#pragma once

#include "code/unwind/unwind.h"
#include "source/sampled_calls/loops.h"

#define MOST_INNER_CALLS 4

/* From the function inwards, up to the leaf or the first frame that may loop. */
struct inner_calls {
    struct inner_call {
        const struct module *module;
        uint64_t function_start, address;
        struct regs regs; /* The preserved ones, as it made the call. */
    } items[MOST_INNER_CALLS];
    uint32_t count;
};

/* Gives the preserved registers as they were when frame `at` was called. */
typedef struct regs (*regs_at_call)(void *context, uint32_t at);

/* Takes in a later stack, whose frame `at` is the function's. Returns false if that cannot be the
 * same call. All zeros is a `calls` that knows nothing yet. */
bool inner_calls_advance(struct inner_calls *calls, struct loops *loops,
                         const struct raw_stack *stack, uint32_t at, regs_at_call recover,
                         void *context);
