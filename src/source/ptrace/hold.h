/* Stops one thread for as long as it takes to copy its registers and stack.
 *
 * The thread is traced for that moment only, and nothing is planted in it. So its signals and job
 * control are the kernel's affair as usual, and if the recorder dies it simply runs on. */
#pragma once

#include "base/buffer.h"
#include "code/arch.h"

/* Linux on aarch64 forgets a system call's first argument before a tracer sees the thread, so a
 * call that the stop has broken off cannot be restarted there. */
#ifdef __x86_64__
#define HOLD_IS_HARMLESS true
#else
#define HOLD_IS_HARMLESS false
#endif

struct hold {
    pid_t pid, tid;
    clockid_t clock;
    size_t stack_size;

    int error;        /* Why the thread could not be seized, or 0. */
    bool has_stopped; /* Which the kernel counts as a sleep. */
    bool has_sample;  /* Then these are set: */
    uint64_t time_ns;
    struct regs regs;
    struct buffer stack;
};

/* Takes as long as the thread takes to stop, and can be cancelled only during that wait.
 * Returns false if the thread is still traced, having died; the calling thread must then exit,
 * which hands the exit status to the rightful parent. */
bool hold_and_copy(struct hold *hold);
