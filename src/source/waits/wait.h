/* One thread's wait, as the files of this folder share it. */
#pragma once

#include "source/waits/objects/syscalls.h"
#include "source/waits/survey.h"

/* The code that a thread waits on a futex in, as its stack shows. */
enum futex_caller {
    CALLER_UNKNOWN,
    CALLER_SYSCALL, /* The C library's syscall(), as Rust's locks and C++'s atomic waits use. */
    CALLER_LIBC,    /* Code of the C library that has no name, or none of the names below. */
    CALLER_MUTEX,
    CALLER_RWLOCK_READ,
    CALLER_RWLOCK_WRITE,
    CALLER_CONDITION,
    CALLER_SEMAPHORE,
    CALLER_BARRIER,
};

struct futex {
    uint64_t address;
    unsigned command; /* Such as FUTEX_WAIT, without the flags. */
    uint32_t value;   /* What the word held when the wait began. */
    bool is_private;
    enum futex_caller caller;
    bool is_runtimes; /* It is part of a runtime's own lock, such as the GIL. */

    /* Only if it lies in memory that processes share. */
    bool is_shared;
    struct file_id file;
    uint64_t offset;
};

/* Who keeps a wait going. All zeros is nobody that we know of. */
struct blocker {
    pid_t pid, tid;
    enum wait_evidence evidence;
    bool only_listens; /* The thread waits on the far end, but another may be the one to answer. */
};

static inline bool blocker_is_sure(struct blocker blocker)
{
    return blocker.tid && !blocker.only_listens;
}

/* How much may be spent on a wait. */
enum urgency { URGENCY_NONE, URGENCY_IN_SPAN, URGENCY_FIRED, URGENCY_END };

/* The one client that a set of descriptors waits for: see clients.h. */
struct client {
    char name[128];         /* Such as "its client at 10.0.0.7:40122". Empty until it is found. */
    struct blocker blocker; /* Its process, if that is known. */
    bool is_ruled_out;
    enum urgency looked_urgency;
    uint64_t next_look_ns;
};

struct wait {
    pid_t pid, tid;
    uint64_t start_ns;
    bool began_unseen; /* The thread was already waiting at start_ns. */
    bool is_over;      /* Or it may be, so the program's memory says nothing about it. */
    struct syscall call;
    const struct syscall_type *type;

    /* What it is on: see objects.h. */
    enum waited_on waited_on;
    char name[MAX_OBJECT_NAME]; /* Or empty. */
    uint64_t timeout_ns;
    struct futex futex;
    struct descriptor_list descriptors; /* Empty if there are many. Only a lone one is read. */
    bool needs_search; /* A socket's address, or a set's members, are still to be read. */

    /* For followed.h. */
    uint64_t serial; /* Which of the thread's intervals it is. */
    enum urgency urgency, looked_urgency;
    struct blocker blocker;
    uint64_t looked_ns, next_look_ns;
    struct client client;

    /* For watch.h. */
    uint64_t watched_ns;    /* It was asleep at this time, and has had probes since. Or 0. */
    uint32_t inner_pid;     /* Its process as kill() names it, if a signal would end the wait. */
    uint64_t pid_namespace; /* In which that id holds. */
    bool is_placed;
    bool is_watched_everywhere; /* Every thread that can reach its word has had the watchpoint. */
    bool has_fellows;           /* Another thread has been seen waiting on the same thing. */
};

NAMED_VEC(wait_list, struct wait *);

/* How long a wait in a trigger's span must last to get more than its stack, object and owner. */
#define SHORTEST_URGENT_NS 1000000

/* For one that was allocated. */
static inline void wait_free(struct wait *wait)
{
    vec_free(&wait->descriptors);
    free(wait);
}

/* Outside a system call, a thread that is not stopped can only be waiting for a page. */
static inline bool wait_is_fault(const struct wait *wait)
{
    return wait->call.number < 0 &&
           (wait->waited_on == WAITED_ON_FILE || wait->waited_on == WAITED_ON_UNKNOWN);
}
