/* What the workloads share. Each prints what it measured of itself as JSON, an object to a line. */
#pragma once

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

/* A function that keeps its own name and frame. The tests also forbid tail calls. */
#define FRAME __attribute__((noipa))
#define INLINE static inline __attribute__((always_inline))

INLINE uint64_t now_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Uses CPU time, not wall time, so a busy machine gives as many samples as an idle one. */
#define FOR_CPU_SECONDS(seconds)                                                       \
    for (uint64_t until = now_ns(CLOCK_THREAD_CPUTIME_ID) + (uint64_t)((seconds)*1e9); \
         now_ns(CLOCK_THREAD_CPUTIME_ID) < until;)

INLINE void spin(double seconds)
{
    FOR_CPU_SECONDS(seconds)
    {
        for (int i = 0; i < 100000; i++)
            __asm__ volatile("");
    }
}

INLINE void nap(double seconds)
{
    uint64_t ns = (uint64_t)(seconds * 1e9);
    struct timespec time = {(time_t)(ns / 1000000000), (long)(ns % 1000000000)};
    nanosleep(&time, NULL);
}

/* The lock keeps the lines of two threads apart. */
#define TELL(...) \
    (flockfile(stdout), printf(__VA_ARGS__), putchar('\n'), fflush(stdout), funlockfile(stdout))

/* Lets the test attach: says "ready" and waits for a byte, or the end, on stdin. */
INLINE void await_go(void)
{
    char go;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* Yama allows only ancestors otherwise. */
    TELL("ready");
    (void)!read(STDIN_FILENO, &go, 1);
}
