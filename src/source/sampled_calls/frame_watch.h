/* Tells one long call from many short ones, however often the function is called. Each new call
 * writes its return address just below its CFA. A watchpoint on that word, in the one thread, turns
 * itself off at its first hit, so a watch costs the target one trap at most.
 * All zeros is a watch that is not set. */
#pragma once

#include <time.h>

#include "source/perf/rings/ring.h"

/* Each takes a descriptor and two locked pages. */
#define MOST_FRAME_WATCHES 64

struct frame_watch {
    uint64_t since_ns; /* When it was set, or 0. */
    uint64_t clock_offset_ns;
    int fd;
    struct ring ring;
};

/* A watch is worth setting on a call that two samples have shown. A loop of short calls ends each
 * watch at once, so a thread rests between two for an eighth of the trigger's limit. */
static inline bool frame_watch_is_due(uint64_t age_ns, uint64_t rested_ns, uint64_t period_ns,
                                      uint64_t limit_ns)
{
    return age_ns >= period_ns * 3 / 4 && rested_ns >= limit_ns / 8;
}

/* False if the thread has no debug register to spare, or perf refuses. */
bool frame_watch_set(struct frame_watch *watch, pid_t tid, uint64_t cfa, clockid_t clock);

/* When another call first began in the frame; UINT64_MAX if none has, or the watch is not set. */
uint64_t frame_watch_end_ns(struct frame_watch *watch);

void frame_watch_clear(struct frame_watch *watch);
