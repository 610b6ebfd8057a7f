/* The system calls that can block, and what their arguments mean. The numbers are those of the
 * machine that the recorder was built for. */
#pragma once

#include <stdint.h>

struct syscall {
    long number; /* -1 outside any system call. */
    uint64_t args[6];
};

/* What a call waits for, and what its first argument is. */
enum __attribute__((packed)) syscall_role {
    ROLE_OTHER,
    ROLE_READ,  /* A descriptor, as for all up to ROLE_FCNTL. */
    ROLE_WRITE, /* This includes connect() and fsync(). */
    ROLE_IOCTL,
    ROLE_FLOCK,
    ROLE_FCNTL,
    ROLE_POLL,   /* An array of struct pollfd, and then its length. */
    ROLE_SELECT, /* The number of descriptors, and then three sets. */
    ROLE_EPOLL,  /* An epoll descriptor. */
    ROLE_FUTEX,  /* An address, and then the rest of futex()'s arguments. */
    ROLE_MAPPED, /* An address in a file that is being written out. */
    ROLE_FILES,  /* None. It names a file by a path in the program's memory, or names none. */
    ROLE_SLEEP,
    ROLE_CLOCK_SLEEP, /* A clock, and then flags. */
    ROLE_SIGNAL,
    ROLE_WAIT_PID, /* A process id, as wait4() takes it. */
    ROLE_WAIT_ID,  /* A type of id, and then the id. */
    ROLE_SPAWN,    /* None. With CLONE_VFORK, it waits for the new child. */
    ROLE_MEMORY,
    ROLE_END
};

enum __attribute__((packed)) timeout_form {
    TIMEOUT_NONE,
    TIMEOUT_MS,
    TIMEOUT_TIMESPEC, /* A pointer, which may be NULL. */
    TIMEOUT_TIMEVAL,
};

struct syscall_type {
    const char *name;
    enum syscall_role role;
    enum timeout_form timeout_form;
    uint8_t timeout; /* Which argument it is. */
};

/* A call that is not in the table has ROLE_OTHER, and no name. */
const struct syscall_type *syscall_type(long number);
