/* Where a process's files are to be looked for, and whose they must be. A child starts with its
 * parent's, which is all there is to go by if it has gone before it is first looked at. */
#pragma once

#include "code/process/root_folder.h"

struct origin {
    struct root_folder *root; /* Held; NULL if it is not known. */
    pid_t own_pid;            /* As its PID namespace counts; 0 if it is not known. */
    bool is_nested;           /* That namespace is not the recorder's. */
    uid_t user;
    uint64_t born_boot_ns; /* On CLOCK_BOOTTIME: it started no earlier than this. */
};

/* For a process of which nothing is known but that it started after `boot_ns`. */
struct origin origin_assumed(pid_t pid, uint64_t boot_ns);

struct origin origin_of_child(const struct origin *parent, pid_t pid);

/* Brings all but the root up to date from /proc, if the thread is still there. */
void origin_update(struct origin *origin, pid_t pid, pid_t tid);

void origin_free(struct origin *origin);
