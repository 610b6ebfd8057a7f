/* Stops a launched command, with ptrace, once the dynamic loader has mapped its libraries.
 * Breakpoints are then in place before any of its own code runs, and a misspelt name is found
 * before it has done anything.
 *
 * The command may be a wrapper, such as env, taskset or a shell, so it can be followed on to the
 * program that it starts. It is let go before any system call that tracing could change: one that
 * may wait or move much data, or the exec of a program that gains privileges. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Before the command is released. False if ptrace is not allowed. */
bool loader_stop_begin(pid_t pid);

/* Runs it from one system call to the next. True if it is now loaded and stopped; false if it has
 * ended or been detached. */
bool loader_stop_run(pid_t pid, void (*at_each_stop)(void *context), void *context);

/* Goes on from there, through execs and into the first child, for as long as `is_awaited` says that
 * code is still missing. Then it detaches. */
void loader_stop_follow(pid_t pid, bool (*is_awaited)(void *context), void *context);

void loader_stop_end(pid_t pid);
