/* Chooses the CPUs that get rings, and notices when CPUs come online. */
#pragma once

#include "base/procfs.h"

struct cpu_watch {
    struct pid_list online;

    /* Those that were online at the start, and those that were only switched off. An event on a
     * thread can be opened for a CPU that is off, and then works as soon as it is on. */
    struct pid_list covered;

    bool has_uncovered; /* Some other CPU is online. */
    int fd;             /* For the kernel's announcements, or -1. */
};

void cpu_watch_open(struct cpu_watch *watch);
void cpu_watch_close(struct cpu_watch *watch);

/* Returns whether a CPU has come online since the last call, if only for a moment. */
bool cpu_watch_update(struct cpu_watch *watch);
