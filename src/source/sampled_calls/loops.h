/* Reads the code of a call's callers, to tell whether the call could be made again from the same
 * stack, and whether that would show. */
#pragma once

#include "base/map.h"
#include "source/polled/loop_proof.h"

/* Keeps what has been read. All zeros is an empty one. */
struct loops {
    struct map sites;
};

/* NULL if the unwind tables do not cover it. */
const struct code_range *frame_function(const struct frame *frame);

/* What is known of the call that this frame is making. */
struct loop_proof loops_at(struct loops *loops, const struct frame *frame);

/* Whether any caller of frame `at` may make its call again. */
bool callers_may_loop(struct loops *loops, const struct raw_stack *stack, uint32_t at);

void loops_free(struct loops *loops);
