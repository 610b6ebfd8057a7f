/* Finds out which signal ended a process that is not our child. The kernel tells only the parent,
 * so there are three other ways, and the first that answers counts:
 *
 * - A pidfd that was opened in time keeps the status, from Linux 6.15 on.
 * - The stat file has it, but only until the parent has waited.
 * - On older kernels the process connector announces it: to root, and to all from Linux 6.6 on, but
 *   not inside a container. */
#pragma once

#include "recorder/oom_kills.h"
#include "target/tasks.h"

struct death {
    pid_t pid;
    pid_t tid; /* A thread that was alive at time_ns. It need not be the one that got the signal. */
    char name[TASK_NAME_SIZE];
    uint64_t time_ns;
    uint64_t first_seen_ns;
    int signal;
    enum oom_verdict out_of_memory;
    bool follows_parent; /* Its parent, a recorded process, ended at about the same time. */
    const struct raw_stack *stack; /* If not NULL, `tid` got the signal, and was here. */
};

struct exits;

/* `tell` is called once for each process that a signal has ended. The death lasts for the call. */
struct exits *exits_new(void (*tell)(void *context, const struct death *death), void *context);
void exits_free(struct exits *exits);

/* Takes each change to the target's table. */
void exits_follow(struct exits *exits, const struct task_change *change);

/* Looks for the status of the processes that have left the table. */
void exits_poll(struct exits *exits, uint64_t now_ns);

/* For a process that has ended the recording, whether or not the sampler has seen it go.
 * `wait_status` is what wait() gave, or -1 if it is not our child. */
void exits_settle(struct exits *exits, pid_t pid, int wait_status, uint64_t now_ns);
