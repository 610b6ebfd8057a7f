/* Tells whether a descriptor holds the file lock that a thread is waiting for. It reads the
 * descriptor's fdinfo, because reading /proc/locks would hold up every lock on the machine. */
#pragma once

#include "source/waits/wait.h"

/* For WAITED_ON_FILE_LOCK. The descriptor `fd` of the process `pid` is on the same file. */
bool holds_conflicting_lock(const struct wait *wait, pid_t pid, int fd);
