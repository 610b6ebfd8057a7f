/* One thread's wait, as the files of this folder share it. */
#pragma once

#include "source/waits/survey.h"
#include "source/waits/syscalls.h"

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

    /* Only if it lies in memory that processes share. */
    bool is_shared;
    struct file_id file;
    uint64_t offset;
};

/* Who keeps a wait going. All zeros is nobody that we know of. */
struct blocker {
    pid_t pid, tid;
    enum wait_evidence evidence;
};

/* How much may be spent on a wait. */
enum urgency { URGENCY_NONE, URGENCY_IN_SPAN, URGENCY_FIRED, URGENCY_END };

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
    uint64_t peer_inode;                /* The far end of a lone socket, or 0. */
    bool needs_search;                  /* A lone socket's address is still to be looked up. */

    /* For waits that are looked at again as they go on. */
    enum urgency urgency;
    struct blocker blocker;
    uint64_t next_look_ns;
};
