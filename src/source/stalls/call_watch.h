/* A hardware breakpoint on one system call instruction, in one thread. It shows that the thread
 * went to its idle wait even if that returned at once, as it does in a saturated server.
 *
 * The kernel turns it off after a few hits, so its cost is bounded however fast the loop turns. It
 * must then be opened afresh: some kernels leave such a breakpoint stopped even when it is enabled
 * again. All zeros is a closed one. */
#pragma once

#include <time.h>

#include "source/perf/rings/ring.h"

struct call_watch {
    uint64_t pc; /* After the instruction. 0 if it is closed. */
    int fd;
    struct ring ring;
    unsigned hits_left; /* As of the last hit that was taken. At 0 it is off. */
    uint64_t clock_offset_ns;
};

struct call_hit {
    uint64_t time_ns, sp, first_argument;
};

/* False if perf or the CPU cannot give one. */
bool call_watch_open(struct call_watch *watch, pid_t tid, uint64_t pc, unsigned hit_count,
                     clockid_t clock);
void call_watch_close(struct call_watch *watch);

/* Takes the next hit, unless that is after `until_ns`. */
bool call_watch_next(struct call_watch *watch, uint64_t until_ns, struct call_hit *hit);
