/* Finds which function a native frame of the interpreter's loop was running, from the registers and
 * the copy of the stack alone. Those are of the instant of the sample.
 *
 * The loop keeps a pointer to its next bytecode in a register that calls preserve. Some builds keep
 * it in a word of the frame for part of the time, and other words hold stale pointers. So a word
 * counts only once it has agreed with the registers through many changes of function. */
#pragma once

#include "code/runtimes/python/calls.h"

#define PYTHON_LOOP_WORDS 96

/* What has been learnt of one build. All zeros is nothing. */
struct python_witnesses {
    uint64_t last_code;
    uint32_t votes, agreed[PYTHON_LOOP_WORDS];
    size_t best;
};

struct python_testimony {
    uint64_t code; /* 0 if it is not known. */
    int32_t offset;
};

struct python_testimony python_witness(struct python_witnesses *witnesses,
                                       const struct python_process *process,
                                       const struct unwound_stack *stack,
                                       const struct python_loops *loops,
                                       const struct python_loop *loop);

/* The registers that may hold the loop's variables, as a mask. */
uint64_t python_loop_registers(const struct python_loop *loop);
