/* The library that the timer sampler preloads. Each thread gets a timer on its own CPU clock, whose
 * signal handler copies the registers and the stack into a ring: see source/timer/layout.h.
 *
 * The program must behave as it does without us:
 * - The kernel raises a CPU timer's signal on the way back to user space, so it cuts no call short.
 * - The signal is one that glibc keeps for itself. A program cannot handle, block or wait for it.
 * - The handler runs on a stack of ours, so a fibre's or a goroutine's needs no room to spare.
 * - The library opens no lasting descriptor, starts no thread, and takes its variables out of the
 *   environment. It puts them back only for a program that will load it without complaint.
 * - Where that is not enough, as in a sandbox, it stops sampling and leaves the reason. */
#pragma once

#include <dlfcn.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>
#include <sys/uio.h>

#include "source/timer/layout.h"

/* SIGSETXID, with which glibc makes every thread change its user. Its handler ignores timers. */
#define TIMER_SIGNAL 33
#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))

/* In /proc/self/status. */
#define TIMER_NO_TRACER "\nTracerPid:\t0\n"

#define EXPORTED __attribute__((visibility("default")))

/* The function that ours stands in front of. */
#define NEXT(name)                          \
    ({                                      \
        static void *_Atomic next;          \
        if (!next)                          \
            next = dlsym(RTLD_NEXT, #name); \
        (__typeof__(name) *)next;           \
    })

/* --- start.c --- */

extern struct timer_status timer_status;

extern struct timer_launch {
    uint64_t settings[TIMER_SETTING_END];
    char variable[PATH_MAX + 256]; /* The whole NAME=VALUE. */
    const char *library;           /* Points into it. NULL if no recorder has preloaded us. */
} launch;

/* The constructor. Another library's may start a thread first, so it can be called earlier. */
void start_once(void);

bool is_limited(int resource);

/* --- python.c --- */

#define PYTHON_BATCH 32

/* One thread's. Most of it is touched only in a Python program. */
struct python_reader {
    pid_t tid;
    uint32_t rests;   /* For so many samples, its state is not looked for again. */
    uint64_t pthread; /* As pthread_self() gives it. */
    uint64_t state;   /* Where its state was last found, or 0. */
    uint64_t window_start, window_last; /* The addresses of frames that `bytes` holds. */
    struct iovec parts[PYTHON_BATCH];
    uint64_t hashes[PYTHON_BATCH];
    uint8_t bytes[PYTHON_BATCH * sizeof(struct python_object)];
    struct python_frames read;
};

/* Fills in `reader->read` for the calling thread, and returns how much of that counts. */
size_t python_read(struct python_reader *reader, uint64_t pc);

/* --- handler.c --- */

/* What the handler knows of its thread. It gets this from the timer, and not from thread-local
 * storage, since some runtimes use the thread pointer for their own ends. */
struct sampled_thread {
    pid_t tid;
    uintptr_t stack_bottom, stack_top; /* All between them can be read. */
    struct python_reader python;
};

/* Makes the ring. False if there is no room. */
bool handler_open(void);

/* Unmaps the ring. The process must have an obstacle by then. */
void handler_close(void);

/* Puts our handler in front of glibc's, unless it is there. */
void handler_install(void);

/* Must be called before the program sets what a signal does, so that no handler of its own can run
 * on top of ours. */
void handler_expect(int signal, bool is_handled);

/* A system call that touches neither errno nor our own wrapper. Gives -errno on failure. */
long raw_syscall(long number, long a, long b, long c, long d, long e, long f);

#define RAW(number, a, b, c, d) \
    raw_syscall(number, (long)(a), (long)(b), (long)(c), (long)(d), 0, 0)

/* --- threads.c --- */

/* Samples this thread, which must be the main one, and all later ones, in forked children too. */
void threads_start(void);

/* Ends the sampling of the whole process. Afterwards the library makes no system call of its own
 * accord. Returns whether it was this call that ended it. */
bool threads_stop(enum timer_obstacle obstacle);

/* Stops, and gives back the ring and this thread's signal stack. */
void threads_make_room(void);

/* Must be called before this thread's signal stack is changed. */
void threads_change_signal_stack(const stack_t *stack);

/* --- exec.c --- */

/* Finds the functions that it wraps, which cannot be done safely after vfork(). */
void exec_prepare(void);
