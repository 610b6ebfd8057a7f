/* The hardware breakpoints that can show who ends a wait, and whether a hit on one does. A probe is
 * either a watchpoint on a futex's word, or a breakpoint on one of the C library's functions, whose
 * arguments say what it acts on. One of the latter serves any number of waits. */
#pragma once

#include "source/waits/wait.h"

enum probe_kind {
    PROBE_NONE,
    PROBE_WORD,
    PROBE_SYSCALL,
    PROBE_COND_SIGNAL,
    PROBE_COND_BROADCAST,
    PROBE_SEM_POST,
    PROBE_MUTEX_UNLOCK,
    PROBE_KILL,
    PROBE_WRITE,
    PROBE_SEND,
    PROBE_READ,

    /* No breakpoints, but the kernel's events for a fault that is finished, which have its address.
     * A fault that waits for readahead counts as minor. Those are common, so that probe takes one
     * hit each time it is asked to. */
    PROBE_MAJOR_FAULT,
    PROBE_MINOR_FAULT,
    PROBE_END
};

static inline bool probe_is_for_faults(enum probe_kind kind)
{
    return kind == PROBE_MAJOR_FAULT || kind == PROBE_MINOR_FAULT;
}

#define PROBES_PER_WAIT 3

struct probe_choice {
    enum probe_kind kinds[PROBES_PER_WAIT]; /* The likeliest first. The rest are PROBE_NONE. */
};

/* With `must_share`, a function is preferred to the word. It may read the wait's descriptors. */
struct probe_choice probes_for(struct survey *survey, struct wait *wait, bool must_share);

/* Where the probe goes in a process, or 0 if that process cannot end the wait with it. */
uint64_t probe_address(struct survey *survey, const struct wait *wait, enum probe_kind kind,
                       const struct task *task);

struct hit {
    uint64_t time_ns;
    pid_t pid, tid;
    enum probe_kind kind;
    uint64_t address; /* Of the word or the fault. */
    uint64_t args[3];
    uint64_t pid_namespace; /* Its thread's, which may have exited by the time the hit is read. */

    /* hit_resolve() fills these in. */
    struct descriptor descriptor; /* For a function that takes one. */
    bool is_release;              /* A write is surely a release, and not merely possibly. */

    bool is_used; /* It has ended a wait already. */
    char name[TASK_NAME_SIZE];
    const struct raw_stack *stack; /* From stack_retain(), or NULL. */
};

/* Returns false for a hit that can end no wait, such as a fellow waiter's write. */
bool hit_resolve(struct hit *hit, const struct raw_stack *stack);

/* Whether the hit acts on what the wait is on. */
bool hit_concerns(struct survey *survey, const struct hit *hit, const struct wait *wait);
