/* With -X perf, Python calls its loop through a trampoline for each function. They are a few
 * instructions in anonymous memory, with no CFI, and a perf map names them. */
#pragma once

#include "code/runtimes/runtime.h"

/* Steps from the last frame, which is in generated code, if that is a trampoline. `is_in_call` says
 * that it has called the loop; otherwise the thread must have been interrupted in it. */
bool python_step_trampoline(const struct runtime *runtime, const struct unwound_stack *stack,
                            struct regs *regs, bool is_in_call);

/* The function that the perf map gives for a trampoline's frame, with no line; or PLACE_UNKNOWN. */
uint64_t python_trampoline_place(struct runtime *runtime, const struct frame *trampoline,
                                 uint64_t time_ns);
