/* Reads the code of a call's callers, to tell whether the call could be made again from the same
 * stack, and whether that would show. */
#pragma once

#include "code/module.h"
#include "event/event.h"

/* NULL if the unwind tables do not cover it. */
const struct code_range *frame_function(const struct frame *frame);

/* False only if no jump can lead from after the call that this frame is making to before it. */
bool frame_may_loop(const struct frame *frame);

/* Whether any caller of frame `at` may. */
bool callers_may_loop(const struct raw_stack *stack, uint32_t at);

/* A bit, by DWARF's number, for each preserved register that counts the calls that this frame is
 * making: every way from the call's return back to the call adds to it, or every way subtracts, and
 * nothing else writes to it. Gives 0 where that cannot be proved, and always without Zydis. */
uint64_t loop_counters(const struct frame *caller);
