/* Tells a program's own frames from the plumbing around them, so that a stack that must be
 * shortened keeps the frames that its author knows. */
#pragma once

#include "event/catalog.h"

/* From the most telling to the least. */
enum frame_rank {
    FRAME_OF_PROGRAM,
    FRAME_OF_LIBRARY, /* One that is installed with the system. */
    FRAME_OF_RUNTIME, /* The language's own library, the kernel, or a function with no name. */
    FRAME_RANK_END
};

/* The rank of the stack's last frame. */
enum frame_rank frame_rank(const struct catalog *catalog, uint32_t stack);

/* The stack down to the innermost of its most telling frames; 0 if it has only plumbing. */
uint32_t stack_own_part(const struct catalog *catalog, uint32_t stack);

/* Whether a native function of an interpreter or a VM does nothing that a reader could act on. It
 * runs bytecode, passes a call on, or has no name. */
bool function_only_dispatches(const struct function *function);
