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
#define HOLD_IS_HARMLESS true
#else
#define HOLD_IS_HARMLESS false
#endif

/* A signal that a process ignores is queued all the same while the thread that it is addressed to
 * is traced, and wakes another thread, whose wait may then fail. So the threads in such waits are
 * traced too for that moment, without being stopped, to restart the wait if it comes to that. */
struct bystander {
    pid_t tid;
    uint64_t asleep_by_ns; /* If not 0, its wait began by then and its timeout may be shortened, */
    uint64_t timeslices;   /* provided that it has been on a CPU no more often than this. */
};

#define MAX_BYSTANDERS 32

/* Either wait can be endless. A signal handler may jump out of them, and out of nothing else. */
enum hold_wait { HOLD_NOT_WAITING, HOLD_SEIZING, HOLD_AWAITING_STOP };

struct hold {
    pid_t pid, tid;
    clockid_t clock;
    size_t stack_size;
    struct bystander bystanders[MAX_BYSTANDERS];
    size_t bystander_count;

    _Atomic enum hold_wait wait;

    int error;        /* Why the thread could not be seized, or 0. */
    bool has_stopped; /* Which the kernel counts as a sleep. */
    bool has_sample;  /* Then these are set: */
    uint64_t time_ns;
    struct regs regs;
    struct buffer stack;
};

/* Takes as long as the thread takes to stop.
 * Returns false if a thread that is asleep or dead is still traced. The calling thread must then
 * exit: nothing else releases the one without waking it, and gives the other to its parent. */
bool hold_and_copy(struct hold *hold);

/* Whether a stop makes this system call fail with EINTR, so that we have to restart it. */
bool hold_breaks_call(uint64_t number);
