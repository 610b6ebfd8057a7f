#pragma once

#include <stdbool.h>

/* Runs a shell command with the snapshot's path in $REARVIEW_SNAPSHOT, and waits for it.
 * `free_stdout` sends what it prints to stderr. */
void then_run(const char *command, const char *path, bool free_stdout);
