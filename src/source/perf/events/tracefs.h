/* The running kernel's tracepoints. */
#pragma once

#include "source/perf/events/name_list.h"
#include "source/perf/events/tracepoint.h"

/* A descriptor of tracefs's events folder, or -1 with errno set. Where tracefs is not mounted, it
 * is of a mount that is attached nowhere and goes when the descriptor is closed. */
int tracefs_open(void);

/* Appends, in order, each "system:name" that the two shell patterns match. */
void tracefs_match(int events_fd, const char *systems, const char *names, struct name_list *found);

/* By "system:name". NULL with errno set. */
struct tracepoint *tracefs_load(int events_fd, const char *name);
