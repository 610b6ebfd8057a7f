/* Reader threads. Parsing and unwinding are most of the cost of a sample, but its effects must be
 * taken in time order. So readers go through their own CPUs' rings ahead of the merge, and unwind
 * each sample against the mappings as they stand. The merge uses those stacks without touching the
 * rings, except for a process whose mappings have changed on the way. A backlog is taken in slices
 * of time, and the readers work on one while the merge is at the one before. */
#pragma once

#include "source/perf/rings/ring_set.h"
#include "target/tasks.h"

struct readers;

/* `choice` is the value of --threads, or NULL. There may be no threads. */
struct readers *readers_new(const char *choice, const struct perf_access *access,
                            const struct tasks *tasks);

/* Accepts NULL. */
void readers_free(struct readers *readers);

/* Does what ring_sets_merge() does. No reader is at work once it returns. */
void readers_merge(struct readers *readers, struct ring_set *ring_sets, size_t count,
                   uint64_t until_ns);

/* A handler must call this before it adds or removes a thread; and with the process's id before it
 * changes its mappings, or else with 0. */
void readers_stop_for(struct readers *readers, pid_t pid);

/* The stack of the sample that the merge is at in this ring; false if it must be unwound now. */
bool readers_stack(const struct readers *readers, const struct perf_ring *ring,
                   struct raw_stack *stack);
