/* Who a process is, as far as finding its files goes: its root folder, its pid inside its
 * container, its user and its start time. A child starts with a copy of its parent's, which is all
 * that is known of it if it exits before /proc can be read. */
#pragma once

#include "code/process/root_folder.h"

struct process_identity {
    struct root_folder *root; /* Retained. NULL if it is not known. */
    pid_t own_pid;            /* Its pid in its own PID namespace; 0 if it is not known. */
    bool is_nested;           /* That namespace is not the recorder's. */
    uid_t user;
    uint64_t born_boot_ns; /* On CLOCK_BOOTTIME: it started no earlier than this. */
};

/* For a process of which nothing is known but that it started after `boot_ns`. */
struct process_identity identity_assumed(pid_t pid, uint64_t boot_ns);

struct process_identity identity_of_child(const struct process_identity *parent, pid_t pid);

/* Brings all but the root up to date from /proc, if the thread is still there. */
void identity_update(struct process_identity *identity, pid_t pid, pid_t tid);

void identity_free(struct process_identity *identity);
