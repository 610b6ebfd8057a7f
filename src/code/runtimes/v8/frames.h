/* Steps through V8's frames on x86-64. They all keep a frame pointer, but the innermost function
 * may have no frame yet, or none at all.
 *
 * A frame has its closure, but that can have moved or died by the time that it is read. So
 * optimised code is named by its pc, and other code by its bytecode. */
#pragma once

#include "code/runtimes/v8/sites.h"

/* For a frame in generated code, or in V8's builtins. One thread at a time may use `code`. */
enum step_outcome js_frame_step(struct js_code *code, struct unwound_stack *stack,
                                struct unwind_step *step);
