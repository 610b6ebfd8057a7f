/* The process being recorded: a command that we start, or one that is running already. */
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/procfs.h"
#include "target/launch_environment.h"

struct target {
    pid_t pid;           /* The first, if there are several; 0 if there is none. */
    int pidfd;           /* Readable once a process has ended; -1 if there is none. */
    struct pid_list ids; /* All that were asked for. */
    struct pid_list later_pidfds;
    char *description;

    bool is_launched, is_reaped;
    int wait_status;
    int gate; /* The launched process waits on this socket, and answers on it if exec fails. */
};

/* By id or by name. A name must pick out one process, or one with its own descendants. */
int target_find(struct target *target, const char *id_or_name, struct error *err);

/* Several processes, or threads by id. */
int target_find_all(struct target *target, char *const *words, bool are_threads, struct error *err);

/* For when pidfd is readable: whether that was the last process. If not, pidfd is the next one's.
 */
bool target_has_ended(struct target *target);

/* Starts a process that waits for target_release() to run the command, with this signal mask.
 * `free_stdout` sends what it prints to stderr. */
int target_launch(struct target *target, char *const *command,
                  const struct launch_environment *environment, const sigset_t *mask,
                  bool free_stdout, struct error *err);

void target_release(const struct target *target);

/* Returns once the command has been executed. */
int target_confirm(struct target *target, const char *program, struct error *err);

/* Collects a launched process's status, if it has ended. */
void target_reap(struct target *target);

/* Whether it has ended, other than by an exit that is known to be clean. */
bool target_may_have_failed(const struct target *target);

/* The status that a shell would give for it. */
int target_exit_status(const struct target *target);

/* A process that was never released exits; any other runs on. */
void target_close(struct target *target);
