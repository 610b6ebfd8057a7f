/* Recovers the callee-saved registers of a function's caller. They stay the same for the whole of
 * one call, and usually hold the caller's loop counter or its current item. So where two stacks
 * differ in them, they show two different calls. */
#pragma once

#include "base/map.h"
#include "code/unwind/unwind.h"

/* The unwinder's cached rules leave these registers out, so this reads the CFI again.
 * All zeros is an empty one. */
struct caller_regs {
    struct map files; /* By module, which it holds. */
};

/* As they were when the last of `frames` was called, as far as can be told. `regs` are the leaf's.
 */
struct regs caller_regs_recover(struct caller_regs *cache, const struct frame *frames, size_t count,
                                const struct regs *regs, const struct stack_copy *stack);

/* A bit for each register that both know, and in which they differ. If there is none, `known`
 * learns the rest. */
uint64_t caller_regs_merge(struct regs *known, const struct regs *seen);

void caller_regs_free(struct caller_regs *cache);
