/* Says what another process's descriptor is, and which descriptors a poll, select or epoll set
 * holds. It opens none of them, and asks no file server, so a hung mount cannot block it. */
#pragma once

#include <stdbool.h>

#include "base/vec.h"
#include "event/wait.h"

#define MAX_OBJECT_NAME 512

/* Which file something is. All eventfds and the like have the same one. */
struct file_id {
    uint64_t device, inode;
};

static inline bool file_id_equal(struct file_id a, struct file_id b)
{
    return a.device == b.device && a.inode == b.inode;
}

struct descriptor {
    int fd;
    bool is_written; /* The thread waits to write to it, and not to read. */

    /* descriptor_read() fills in the rest. Any socket is WAITED_ON_SOCKET here. */
    enum waited_on waited_on;
    struct file_id file;
    uint64_t eventfd_id; /* As eventfd_id() gives it. */

    uint64_t peer_inode; /* The far end of a socket, once that has been found. */
};

NAMED_VEC(descriptor_list, struct descriptor);

/* `name` gets its path, or a text such as pipe:[123]. False if the descriptor is closed. */
bool descriptor_read(pid_t tid, struct descriptor *descriptor, char name[MAX_OBJECT_NAME]);

bool descriptor_file(pid_t tid, int fd, struct file_id *file);

/* The kernel's id, plus one. 0 for any other descriptor, and before Linux 5.2. */
uint64_t eventfd_id(pid_t tid, int fd);

/* A number from its fdinfo, such as "flags" in base 8, or -1. */
long descriptor_info(pid_t tid, int fd, const char *field, int base);

/* Each appends the members of a set, with only `fd` and `is_written` filled in. It returns false if
 * the set cannot be read, or has more than `most`. */
bool poll_members(pid_t tid, const uint64_t *args, size_t most, struct descriptor_list *members);
bool select_members(pid_t tid, const uint64_t *args, size_t most, struct descriptor_list *members);

bool epoll_members(pid_t tid, int epoll_fd, size_t most, struct descriptor_list *members);

/* The kernel holds up an epoll set's users while it lists every member, whatever `most` is. So ask
 * this first: it says whether the process has too few descriptors for that to be felt. */
bool epoll_is_safe_to_list(pid_t tid, bool is_urgent);
