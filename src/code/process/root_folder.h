/* The file system as some process sees it. It can still be searched after that process has gone,
 * because its mount namespace is held too. Counted by reference; for any thread. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct root_identity {
    uint64_t mount_namespace, device, inode;
};

struct root_folder {
    struct root_identity identity;
    int fd, namespace_fd;
    atomic_uint references;
};

/* False if the process is gone or may not be looked at. */
bool root_identity_of(pid_t pid, struct root_identity *identity);

/* NULL likewise. */
struct root_folder *root_folder_of(pid_t pid);

/* Both accept NULL. */
struct root_folder *root_folder_retain(struct root_folder *root);
void root_folder_release(struct root_folder *root);

enum last_link { LINK_FOLLOW, LINK_REFUSE };

/* Opens a regular file for reading, or gives -1. Links and ".." do not lead out of the root (before
 * Linux 5.6 they can, so check what was opened). A NULL root is the caller's own view. */
int root_folder_open(const struct root_folder *root, const char *path, enum last_link link);
