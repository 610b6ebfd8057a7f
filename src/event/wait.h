/* The vocabulary of waits: what a thread waits on, who is on the other side, and how that is known.
 * Sources gather this evidence, and analysis/causes/ draws conclusions from it. Files hold the
 * names and not the numbers, so a name that a reader does not know becomes the first value. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/types.h>

/* The reason of a loss begins with this if switches or wakes are missing. The waits around it may
 * then be wrongly joined, so no cause is drawn from them. */
#define LOSS_OF_SCHEDULING "scheduling records"

/* The whole reason of a loss that costs no samples. */
#define LOSS_OF_WAIT_STACKS "waits of 1 ms or more ended before their stacks were read"

enum __attribute__((packed)) waited_on {
    WAITED_ON_UNKNOWN,
    WAITED_ON_FUTEX,
    WAITED_ON_PIPE,
    WAITED_ON_EVENTFD,
    WAITED_ON_SOCKET,  /* Its peer is on this machine: a Unix or loopback socket. */
    WAITED_ON_NETWORK, /* Its peer is elsewhere. */
    WAITED_ON_POLL,    /* Several descriptors, and it is not known which one mattered. */
    WAITED_ON_SIGNAL,
    WAITED_ON_CHILD,
    WAITED_ON_FILE_LOCK,
    WAITED_ON_FILE, /* I/O or a major fault, on a file or a block device. */
    WAITED_ON_TIMER,
    WAITED_ON_MEMORY,  /* Reclaim, swap, or a fault on memory that has no file. */
    WAITED_ON_STOPPED, /* By a signal, a debugger or the cgroup freezer. */
    WAITED_ON_GPU,
    WAITED_ON_DISPLAY,
    WAITED_ON_CPU,       /* Another thread had it. */
    WAITED_ON_CPU_QUOTA, /* Its cgroup was throttled. */
    WAITED_ON_CHANNEL,   /* Go's, on which a goroutine parks. */
    WAITED_ON_SYNC,      /* The same for a lock or other object of Go's package sync. */
    WAITED_ON_END
};

/* How the other side of a wait is known. Nearness in time is no evidence. */
enum __attribute__((packed)) wait_evidence {
    EVIDENCE_NONE,

    /* What ended a wait, in EVENT_WAKE. */
    EVIDENCE_WAKE,       /* The kernel's wake event. */
    EVIDENCE_TIMER,      /* The same, from a timer. No thread had a part in it. */
    EVIDENCE_SIGNAL,     /* The same, by a signal. Its sender may have had no part in the wait. */
    EVIDENCE_WATCHPOINT, /* The thread wrote the futex word in order to release it. */
    EVIDENCE_BREAKPOINT, /* The thread made the call that ends this wait, such as kill(). */

    /* Who keeps a wait going, in EVENT_BLOCKER and EVENT_DELAY. */
    EVIDENCE_OWNER,  /* The lock, or the kernel's table of locks, names its owner. */
    EVIDENCE_PEER,   /* It holds the other end of the pipe, socket or eventfd. */
    EVIDENCE_CHILD,  /* It is the process or thread whose end is awaited. */
    EVIDENCE_SWITCH, /* It had the CPU that the thread was waiting for. */
    EVIDENCE_END
};

/* Only then is the moment of the wake exact. */
static inline bool evidence_is_kernels(enum wait_evidence evidence)
{
    return evidence >= EVIDENCE_WAKE && evidence <= EVIDENCE_SIGNAL;
}

static inline bool evidence_ends_wait(enum wait_evidence evidence)
{
    return evidence >= EVIDENCE_WAKE && evidence <= EVIDENCE_BREAKPOINT;
}

/* The other side of a wait. It need not be among the recorded threads. */
struct waker {
    const char *name; /* NULL if there is none. */
    pid_t tid;        /* Zero for an interrupt or a timer, or if only the process is known. */
    pid_t pid;        /* Zero if it is not known. */
    enum wait_evidence evidence;
};

/* Whether it is a program's thread. The name of one of the kernel's is in brackets, as in ps. */
static inline bool waker_is_program(struct waker waker)
{
    return waker.tid && (waker.pid || *waker.name != '[');
}

/* What a wait is on. */
struct wait_object {
    const char *syscall; /* Its name, or NULL for a wait outside one. */

    /* A path, a peer's address and port, a cgroup, or a lock's symbol or address; NULL for none.
     * Two waits of one process on the same thing have the same text, and waits on different things
     * do not. It never holds what is in the program's memory. */
    const char *name;

    uint64_t timeout_ns; /* The wait times out this long after it began. 0 if never, or unknown. */
    enum waited_on waited_on;
};

/* The name of a futex that processes share begins with a path, or with this. */
#define SHARED_MEMORY_NAME "shared memory"

static inline bool futex_is_shared(const char *name)
{
    return *name == '/' || strncmp(name, SHARED_MEMORY_NAME, strlen(SHARED_MEMORY_NAME)) == 0;
}

const char *waited_on_name(enum waited_on waited_on);
enum waited_on waited_on_named(const char *name);
const char *evidence_name(enum wait_evidence evidence);
enum wait_evidence evidence_named(const char *name);
