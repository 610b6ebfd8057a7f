/* The native unwinder, which turns registers and a copy of the stack into frames. It uses CFI;
 * where there is none, the code itself, and then frame pointers. Only the stack pointer and the
 * program counter need be known. Sources do not call it: they call stack_walk() in code/stack.h. */
#pragma once

#include "code/arch/stack_copy.h"
#include "code/process/address_space.h"
#include "event/event.h"

NAMED_VEC(frame_list, struct frame);

/* Whether it is the outermost frame of a thread. */
bool frame_is_root(const struct arch *arch, const struct frame *frame);

/* Appends frames, leaf first. Returns whether they reach the thread's root. If they do not, the
 * last has a CFA only if the copy was too small. */
bool unwind(const struct arch *arch, const struct address_space *space, const struct regs *regs,
            const struct stack_copy *stack, struct frame_list *frames);
