/* Stops one thread for as long as it takes to copy its registers and stack.
 *
 * The thread is traced for that moment only, and nothing is planted in it. So its signals and job
 * control are the kernel's affair as usual, and if the recorder dies it simply runs on. */
#pragma once

#include "base/buffer.h"
#include "code/arch/arch.h"

/* Linux on aarch64 forgets a system call's first argument before a tracer sees the thread, so a
 * call that the stop has broken off cannot be restarted there. */
#ifdef __x86_64__
#define STOP_IS_SUPPORTED true
#else
#define STOP_IS_SUPPORTED false
#endif

/* Another thread of the stopped thread's process. While a thread is traced, the kernel queues the
 * signals addressed to it even if the process ignores them. Such a signal can wake a sibling, whose
 * wait then fails with EINTR. So siblings in such waits are traced too, without being stopped, and
 * the wait is restarted if that happens. */
struct sibling {
    pid_t tid;
    uint64_t asleep_by_ns; /* If not 0, its wait began by then and its timeout may be shortened, */
    uint64_t timeslices;   /* provided that it has been on a CPU no more often than this. */
};

#define MAX_SIBLINGS 32

/* The two system calls of a stop that can block for ever. A signal handler may jump out of them,
 * and out of nothing else. */
enum stop_wait { STOP_NOT_WAITING, STOP_SEIZING, STOP_AWAITING };

struct ptrace_stop {
    pid_t pid, tid;
    clockid_t clock;
    size_t stack_size;
    struct sibling siblings[MAX_SIBLINGS];
    size_t sibling_count;

    _Atomic enum stop_wait wait;

    int error;        /* Why the thread could not be seized, or 0. */
    bool has_stopped; /* Which the kernel counts as a sleep. */
    bool has_sample;  /* Then these are set: */
    uint64_t time_ns;
    struct regs regs;
    struct buffer stack;
};

/* Blocks until the thread has stopped and been released. Returns false if a sleeping or dead thread
 * is still traced. The calling thread must then exit, since only that detaches a sleeping thread
 * without waking it, and hands a dead one to its parent. */
bool stop_and_copy(struct ptrace_stop *stop);

/* Whether a stop makes this system call fail with EINTR, so that we have to restart it. */
bool stop_breaks_call(uint64_t number);
