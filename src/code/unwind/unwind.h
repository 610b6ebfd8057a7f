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

/* One frame, before the unwinder steps from it to its caller. */
struct unwind_step {
    struct frame_list *frames; /* It is the last. A guide may replace it with one or more. */
    struct regs *regs;         /* As they are in it. */
    bool is_interrupted;       /* Its pc is where the thread stood, and not a return address. */
};

enum step_outcome {
    STEP_AS_USUAL,  /* The guide leaves the frame to the unwinder. */
    STEP_TO_CALLER, /* It has put the caller's pc and sp in `regs`, and forgotten what it lost. */
    STEP_IS_ROOT,
    STEP_IS_CUT, /* If only the copy's end stops it, it has set the last frame's CFA. */
};

/* Sees every frame, and knows the layout of some. */
struct unwind_guide {
    enum step_outcome (*step)(void *context, struct unwind_step *step);
    void *context;
};

bool unwind_guided(const struct arch *arch, const struct address_space *space,
                   const struct regs *regs, const struct stack_copy *stack,
                   struct unwind_guide guide, struct frame_list *frames);
