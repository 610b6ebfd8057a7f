/* A process's root folder, which is how its files are found when it runs in a container. The mount
 * namespace is held open too, so the files can be found after the process has gone. It is counted
 * by reference, and any thread may use it. */
#pragma once

#include "base/vec.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct root_folder;

/* Both accept NULL. */
struct root_folder *root_folder_retain(struct root_folder *root);
void root_folder_release(struct root_folder *root);

bool root_folder_shares_our_mounts(const struct root_folder *root);

enum last_link { LINK_FOLLOW, LINK_REFUSE };

/* Opens a regular file for reading, or gives -1. Links and ".." do not lead out of the root (before
 * Linux 5.6 they can, so check what was opened). A NULL root is the caller's own view. */
int root_folder_open(const struct root_folder *root, const char *path, enum last_link link);

/* The roots that have been seen, each once. It is for one thread. All zeros is an empty one. */
NAMED_VEC(root_list, struct root_folder *);

/* The list keeps the reference. NULL if the thread is gone, or may not be inspected. */
struct root_folder *root_list_find(struct root_list *roots, pid_t tid);

/* Drops those that only the list holds, since each keeps a finished container's mounts alive. */
void root_list_sweep(struct root_list *roots);
void root_list_free(struct root_list *roots);
