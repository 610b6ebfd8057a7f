/* Maps the call tracer's trampolines back to the code that they stand for. --calls runs the first
 * and last few instructions of each function in trampolines, which have no CFI and no names, so the
 * unwinder acts as if the thread were in the original. See code/patch_plan.h. */
#pragma once

#include "base/procfs.h"
#include "code/process/address_space.h"

/* A new module with `trampolines` set, or NULL if the mapping is not of a plan that we made. */
struct module *trampoline_map_open(const struct mapped_file *file);
void trampoline_map_free(struct trampoline_map *trampolines);

/* If `pc`, which lies in `mapping`, is in the tracer's code, changes all three to what they would
 * be in the original code, and returns true. */
bool trampoline_map_undo(const struct address_space *space, const struct mapping **mapping,
                         uint64_t *pc, uint64_t *sp);
