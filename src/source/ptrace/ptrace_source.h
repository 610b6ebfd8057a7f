/* Samples stacks without perf_event_open. At each tick it looks at the threads through /proc, and
 * stops for a moment those that are running. Sleeping threads are read from outside. */
#pragma once

#include "source/source.h"

/* A stop costs the target several times what one of perf's samples does. */
#define PTRACE_DEFAULT_HZ 499

extern const struct source_type ptrace_source_type;
