/* The call tracer runs a few instructions of each function in trampolines, which have no CFI and no
 * names. This finds where a thread that is in one would have been. See patch_plan.h. */
#pragma once

#include "base/procfs.h"
#include "code/process/address_space.h"

/* A module with `moved` set, or NULL if the mapping is not of a plan that this process holds. */
struct module *moved_code_open(const struct mapped_file *file);
void moved_code_free(struct moved_code *moved);

/* If `pc`, which lies in `mapping`, is in code of the tracer's, changes all three. */
bool moved_code_undo(const struct address_space *space, const struct mapping **mapping,
                     uint64_t *pc, uint64_t *sp);
