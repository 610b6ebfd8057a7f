/* Reads from /proc what a blocked thread is waiting for, in the terms that stalls need. */
#pragma once

#include "base/procfs.h"
#include "source/stalls/idle_waits.h"
#include "source/waits/budget.h"

/* What a thread gets its work from. The higher, the surer that it serves someone. */
enum input_kind { INPUT_OTHER, INPUT_PIPE, INPUT_SOCKET };

struct seen_wait wait_classify(pid_t tid, const struct procfs_syscall *call);

/* The highest kind among the descriptors that the call waits on. */
enum input_kind wait_input(pid_t tid, const struct procfs_syscall *call);

bool wait_is_on_futex(const struct procfs_syscall *call);
bool wait_is_on_condition(const struct procfs_syscall *call); /* Or on a semaphore. */
bool wait_is_sleep(const struct procfs_syscall *call);

/* Whether the wait's descriptor is known to have been closed since. */
bool wait_is_closed(pid_t tid, const struct seen_wait *wait);

/* For a wait on one socket: the descriptor that the next accepted connection will get. It is 0 if
 * the wait is on more or none, and -1 if the thread has left it. */
int wait_next_descriptor(pid_t pid, pid_t tid, const struct procfs_syscall *call);

/* 0 if that descriptor is no socket. */
uint64_t socket_inode(pid_t tid, int fd);

/* The kernel's tables of sockets are slow to read, so they are shared. All zeros is a new one. */
struct side_finder {
    struct sockets sockets;
    uint64_t emptied_ns;
    struct budget budget;
};

/* The side that all the call's sockets are on, or else SIDE_UNKNOWN, and whether one is a listener.
 * It returns false if that would take too much CPU time for now. */
bool wait_side(struct side_finder *finder, pid_t tid, const struct procfs_syscall *call,
               uint64_t now_ns, enum socket_side *side, bool *has_listener);

/* Whether a queue holds a listener or an accepted connection. One that cannot be listed counts, and
 * one that there is no time to list does not. */
bool queue_serves(struct side_finder *finder, pid_t tid, int queue, uint64_t now_ns);

/* Finds an epoll descriptor of a forked process that holds a connection which its parent accepted,
 * and has since closed. -1 if there is none, or no time to look. */
int find_handed_queue(struct side_finder *finder, pid_t pid, uint64_t now_ns);
