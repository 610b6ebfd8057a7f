/* Turns registers and a copy of the stack into frames: by CFI, and by frame pointers across code
 * that has none. Only the stack pointer and the program counter need be known. */
#pragma once

#include "code/arch/stack_copy.h"
#include "code/process/address_space.h"
#include "event/event.h"

struct frame_list {
    struct frame *items;
    size_t count, capacity;
};

/* Whether nothing can have called it. */
bool frame_is_root(const struct arch *arch, const struct frame *frame);

/* Appends frames, leaf first. Returns whether they reach the thread's root. */
bool unwind(const struct arch *arch, const struct address_space *space, const struct regs *regs,
            const struct stack_copy *stack, struct frame_list *frames);
