/* Tells one long call from many short ones, however often the function is called. Each new call
 * writes its return address just below its CFA. A watchpoint on that word, in the one thread, turns
 * itself off at its first hit, so a watch costs the target one trap at most.
 * All zeros is a watch that is not set. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

struct frame_watch {
    int fd;
    uint64_t since_ns; /* When it was set, or 0. */
};

/* False if the thread has no debug register to spare, or perf refuses. */
bool frame_watch_set(struct frame_watch *watch, pid_t tid, uint64_t cfa, clockid_t clock);

/* Whether no call has begun there from `since_ns` until now. If one has, the watch is cleared. */
bool frame_watch_holds(struct frame_watch *watch);

void frame_watch_clear(struct frame_watch *watch);
