/* Steps through HotSpot's frames on x86-64: interpreted, compiled, and those of stubs. Compiled
 * code keeps no frame pointer, so each frame's size comes from the code cache. A step is taken only
 * if it leads to an address that a call can return to. */
#pragma once

#include "code/runtimes/hotspot/sites.h"

struct java_code {
    struct vm_layout vm;
    struct methods methods;
    struct sites sites;
};

/* For a frame whose pc is in the code cache. One thread at a time may use `code`. */
enum step_outcome java_frame_step(struct java_code *code, const struct unwound_stack *stack,
                                  struct unwind_step *step);
