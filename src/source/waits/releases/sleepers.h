/* Without the kernel's wake events, a thread that has been woken looks blocked until it gets a CPU.
 * That time must not be put down to whatever it had waited for. So the waits that matter to a
 * trigger are looked at now and then, to see whether they are over. */
#pragma once

#include "source/waits/budget.h"

struct sleeper {
    pid_t pid, tid;
    uint64_t start_ns, next_look_ns;
    uint64_t woken_ns; /* When it was first seen to be runnable, or UINT64_MAX. */
};

NAMED_VEC(sleepers, struct sleeper);

/* Returns false if there is no room. */
bool sleepers_add(struct sleepers *sleepers, pid_t pid, pid_t tid, uint64_t start_ns);

void sleepers_look(struct sleepers *sleepers, clockid_t clock, struct budget *budget);

/* Removes the thread, and gives its woken_ns. */
uint64_t sleepers_take(struct sleepers *sleepers, pid_t tid);
