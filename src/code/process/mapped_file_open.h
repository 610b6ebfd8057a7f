/* Opens the very file that a process has mapped: never another that now has its path, or that has
 * the same path outside the process's container. */
#pragma once

#include "base/procfs.h"
#include "code/process/root_folder.h"

/* Returns a descriptor, or -1. `own` is the process's root as last seen, or NULL. The `others` are
 * tried too, since a process that exited before its root was read may have been in any of them.
 * `shortage` is set to EMFILE or ENFILE if descriptors ran out, and otherwise to 0. */
int mapped_file_open(const struct mapped_file *file, pid_t tid, const struct root_folder *own,
                     const struct root_list *others, int *shortage);
