/* Tells a program's start-up from its later life, by its threads' events alone. Start-up begins
 * when a process gets a new program, and ends once its main thread has been idle for a few
 * milliseconds in all. All zeros is an empty one. */
#pragma once

#include "base/map.h"
#include "base/units.h"
#include "event/event.h"

#define LONGEST_STARTUP_NS (10 * SECOND)

struct ended_process {
    pid_t pid;
    char name[TASK_NAME_SIZE];
};

struct startups {
    struct map processes; /* By pid. */
    uint64_t began_ns;    /* Of the recording. Processes found before then are past start-up. */

    /* The latest to end, in a ring. A source may report a process's last spans after that. */
    struct ended_process ended[64];
    size_t ended_count;
};

void startups_free(struct startups *startups);

/* The recording begins. Time for which the recorder held a command before then was not idle. */
void startups_begin(struct startups *startups, uint64_t time_ns);

void startups_observe(struct startups *startups, const struct event *event);

/* The name that the process has now, or ended with; empty if it is not known. */
const char *startups_name(const struct startups *startups, pid_t pid);

/* If the process is starting up, the time at which that is over at the latest. Otherwise 0. */
uint64_t startups_deadline_ns(const struct startups *startups, pid_t pid, uint64_t time_ns);
