/* The processes that the user named: a command that we launch, or processes that are running
 * already. The recording ends when they all have. */
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/procfs.h"
#include "target/launch_environment.h"

struct roots {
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
int roots_find(struct roots *roots, const char *id_or_name, struct error *err);

/* Several processes, or threads by id. */
int roots_find_all(struct roots *roots, char *const *words, bool are_threads, struct error *err);

/* For when pidfd is readable: whether that was the last process. If not, pidfd is the next one's.
 */
bool roots_has_ended(struct roots *roots);

/* The file that a command of this name would run, or NULL. The caller frees it. */
char *roots_find_program(const char *name);

/* Starts a process that waits for roots_release() to run the command, with this signal mask.
 * `free_stdout` sends what it prints to stderr. */
int roots_launch(struct roots *roots, char *const *command,
                 const struct launch_environment *environment, const sigset_t *mask,
                 bool free_stdout, struct error *err);

/* Fails if writing to `path` would destroy a program or a script, or a file that the roots' command
 * lines name. `command` is NULL unless it was launched. */
int roots_check_output(const struct roots *roots, char *const *command, const char *path,
                       struct error *err);

void roots_release(const struct roots *roots);

/* Returns once the command has been executed. */
int roots_confirm(struct roots *roots, const char *program, struct error *err);

/* Collects a launched process's status, if it has ended. */
void roots_reap(struct roots *roots);

/* Whether it has ended, other than by an exit that is known to be clean. */
bool roots_may_have_failed(const struct roots *roots);

/* The status that a shell would give for it. */
int roots_exit_status(const struct roots *roots);

/* A process that was never released exits; any other runs on. */
void roots_close(struct roots *roots);
