/* Holds a launched command, with ptrace, until the dynamic loader has mapped its libraries.
 * Breakpoints are then in place before any of its own code runs, and a misspelt name costs no run.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Before the command is released. False if ptrace is not allowed. */
bool loader_stop_begin(pid_t pid);

/* Steps it from one system call to the next, calling `look` at each. True if it is now loaded and
 * held; false if it has ended or been let go. */
bool loader_stop_run(pid_t pid, void (*look)(void *context), void *context);

void loader_stop_end(pid_t pid);
