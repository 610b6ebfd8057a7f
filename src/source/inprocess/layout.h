/* The shared memory through which a program passes events to its recorder. Both runtime/ and src/
 * use this header. A program may be older or newer than its recorder, so fields are only ever
 * added, in reserved room, and a reader skips the kinds of ring and record that it does not know.
 *
 * A segment is a sparse memfd, sealed at its size: the header, then names, then the rings' bytes.
 * Each of our libraries in a process has a segment of its own. The program may write anything
 * anywhere in it, so the recorder copies a value before it checks it. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "target/channel_protocol.h"

#define SEGMENT_MEMFD_NAME "rearview-trace"
#define SEGMENT_MAGIC UINT64_C(0x3143525456524552) /* "RERVTRC1" */
#define SEGMENT_MAX_SIZE (UINT64_C(4) << 30)
#define SEGMENT_MAX_RINGS 4096
#define SEGMENT_NAMES_OFFSET (UINT64_C(1) << 20)
#define SEGMENT_NAMES_SIZE (UINT64_C(1) << 20)
#define SEGMENT_RINGS_OFFSET (SEGMENT_NAMES_OFFSET + SEGMENT_NAMES_SIZE)

/* A name's id is its offset among the names, where it ends with a NUL. 0 is the empty name. */
#define SEGMENT_MAX_TEXT 1023

#define RING_MIN_SIZE (UINT64_C(1) << 16)
#define RING_MAX_SIZE (UINT64_C(1) << 28)

enum ring_clock {
    RING_CLOCK_MONOTONIC = 0, /* In nanoseconds. */
    RING_CLOCK_COUNTER = 1,   /* read_counter() */
};

enum ring_kind {
    RING_THREAD = 1, /* Records, below, of one thread. */
    RING_TRACK = 2,  /* The same, of a row that is no thread's. `detail` names its group and it. */
    RING_CALLS = 3,
};

/* The program moves a ring from free to live to ended, and the recorder back to free. */
enum ring_state { RING_FREE, RING_LIVE, RING_ENDED };

/* One writer and one reader. `head` and `tail` count bytes from when the ring became live. */
struct ring_header {
    _Atomic uint32_t state; /* Publishes the rest of this cache line. */
    uint32_t kind, clock;
    int32_t tid;           /* In the program's PID namespace. */
    uint64_t offset, size; /* Of its bytes in the segment. The size is a power of two. */
    uint64_t detail[4];    /* Their meaning depends on the kind. */

    _Alignas(64) _Atomic uint64_t head;
    _Atomic uint64_t lost; /* Events dropped so far. */
    _Atomic uint64_t writer_words[6];

    _Alignas(64) _Atomic uint64_t tail;
    _Atomic uint64_t reader_words[7];
};

struct segment_header {
    /* Written by the recorder, and seldom: every tracepoint reads this cache line. */
    _Atomic uint32_t is_on; /* Publishes `recorder`. */
    uint32_t reserved;
    uint64_t magic; /* This and the next are the program's. */
    int32_t pid;    /* In the program's PID namespace. */

    _Alignas(64) struct channel_address recorder;

    /* The recorder keeps changing `heartbeat`. A program that finds it still for long turns itself
     * off, and adds one to `timeouts`. */
    _Alignas(64) _Atomic uint64_t heartbeat;

    _Alignas(64) _Atomic uint32_t timeouts;
    _Atomic uint32_t ring_count;           /* No later ring has ever been used. */
    _Atomic uint64_t lost_without_ring;    /* Events dropped for want of a ring. */
    _Atomic uint64_t lost_without_counter; /* Those of threads that may not read the counter. */

    /* Batches of GPU work: how many have been submitted, and how many of those are in the rings. */
    _Alignas(64) _Atomic uint64_t gpu_flushed;
    _Alignas(64) _Atomic uint64_t gpu_read;

    /* Reserved for what a kind of ring shares with the recorder for the whole process. */
    _Alignas(4096) _Atomic uint64_t kind_words[512];

    struct ring_header rings[SEGMENT_MAX_RINGS];
};

_Static_assert(sizeof(struct ring_header) == 192, "the layout is shared with other versions");
_Static_assert(sizeof(struct segment_header) <= SEGMENT_NAMES_OFFSET, "the header must fit");

/* The records of RING_THREAD and RING_TRACK. None wraps around the ring's end. */
enum ring_record_type {
    RING_RECORD_PAD = 0,          /* Skip to the ring's end. */
    RING_RECORD_BEGIN = 1,        /* `name` */
    RING_RECORD_END = 2,          /* Of the innermost slice. */
    RING_RECORD_BEGIN_DETAIL = 3, /* struct ring_detail, the name, the arguments */
    RING_RECORD_COUNTER = 4,      /* `name`; a double, and with no `name`, the name */
    RING_RECORD_FRAME_END = 5,    /* The name of the series. */
    RING_RECORD_FRAMES_STOP = 6,  /* The same. What follows its last frame is not one. */
    RING_RECORD_MARK = 7,         /* The text. */
    RING_RECORD_SNAPSHOT = 8,
    RING_RECORD_LOSS = 9,        /* A 64-bit count and the reason. */
    RING_RECORD_OVERFLOW = 10,   /* struct ring_overflow. Its time is that of the first drop. */
    RING_RECORD_THREAD_END = 11, /* Only its time counts. */
};

/* What follows one is packed, and each text there ends with a NUL. */
struct ring_record {
    uint16_t type;
    uint16_t extra; /* How much follows, in units of this struct's size. */
    uint32_t name;
    uint64_t ticks;
};

#define RING_MAX_RECORD 8192
#define RING_MAX_ARGS 64

/* An argument is a byte for its kind, its name, and then 8 bytes or a text. */
enum ring_arg_kind { RING_ARG_UNSIGNED, RING_ARG_SIGNED, RING_ARG_DOUBLE, RING_ARG_TEXT };

struct ring_detail {
    uint64_t flow_out, flow_in;
    uint32_t arg_count, reserved;
};

/* What the events that a full ring dropped did to the nesting. */
struct ring_overflow {
    uint32_t closed, opened; /* First this many slices ended, and then this many began. */
    uint64_t lost;           /* The ring's count, with these. */
};

#if defined(__x86_64__)
#define HAS_COUNTER 1
static inline uint64_t read_counter(void)
{
    return __builtin_ia32_rdtsc();
}
#elif defined(__aarch64__)
#define HAS_COUNTER 1
static inline uint64_t read_counter(void)
{
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
}
#else
#define HAS_COUNTER 0
static inline uint64_t read_counter(void)
{
    return 0;
}
#endif
