/* What the timer sampler and its library in runtime/timer/ exchange. Both use this header, and are
 * installed together.
 *
 * The library keeps samples in a ring in the program's private memory, which overwrites itself.
 * The recorder reads it from outside, and writes nothing but the end of the status. So the program
 * opens no descriptor, and never waits for the recorder or depends on its being there. */
#pragma once

#include <stdint.h>

#include "code/runtimes/python/frames.h"

#define TIMER_LIBRARY "librearview-timer.so"

/* It holds the numbers of enum timer_setting in their order, each followed by a comma, and then
 * the library's path. The library takes it out of the environment. */
#define TIMER_VARIABLE "REARVIEW_TIMER"

enum timer_setting {
    TIMER_PERIOD_NS,
    TIMER_STACK_SIZE,
    TIMER_RING_SIZE, /* A power of two, and several times the largest sample. */
    TIMER_CLOCK,
    TIMER_SECCOMP,       /* The recorder's seccomp_level(). A stricter filter might kill. */
    TIMER_LOADER_DEVICE, /* The one dynamic loader that is known to accept the library. */
    TIMER_LOADER_INODE,
    TIMER_SETTING_END
};

/* Why a process, or one of its threads, takes no samples. */
enum timer_obstacle {
    TIMER_NO_OBSTACLE,
    TIMER_SANDBOX,
    TIMER_SANITIZER,
    TIMER_TRACED,
    TIMER_IO_URING,
    TIMER_LIMITS,
    TIMER_SIGNAL_TAKEN,
    TIMER_OWN_SIGNAL_STACK,
    TIMER_OBSTACLE_END
};

#define TIMER_MAGIC UINT64_C(0x31726d6974767272)

/* The low bits of `head` count the samples that are being written. */
#define TIMER_WRITER_BITS 16

/* The library's ELF entry point is the address of this, so it is found without symbols. */
struct timer_status {
    uint64_t magic;           /* Set once the library has started. */
    uint64_t ring;            /* Its address. */
    _Atomic uint64_t head;    /* Above the writers: how many bytes have ever been reserved. */
    _Atomic uint64_t periods; /* The sum of those of all samples. */
    _Atomic uint32_t process_obstacle, thread_obstacle;

    /* The recorder writes these two, in this order, when it has found an interpreter. */
    struct python_layout python;
    _Atomic uint64_t has_python;
};

#define TIMER_MAX_REGS 33

/* The start of a struct python_frames follows, and then the stack's bytes. Any part may wrap around
 * the ring's end. */
struct timer_sample {
    uint64_t position; /* In bytes ever reserved. */
    uint32_t size;     /* Of the whole record: a multiple of 8. */
    uint32_t stack_size;
    uint64_t frames_size;
    int32_t tid;      /* In the program's PID namespace. */
    uint32_t periods; /* More than 1 if they passed within one system call. */
    uint64_t time_ns;
    uint64_t regs[TIMER_MAX_REGS]; /* By DWARF's numbers, up to the program counter. */
};
