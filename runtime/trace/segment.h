/* The memory that this process shares with a recorder: see source/inprocess/layout.h. Each library
 * that links this module has a segment of its own. All of it may be used from any thread and from
 * signal handlers, and none of it changes errno or allocates from the heap. */
#pragma once

#include <stdbool.h>

#include "source/inprocess/layout.h"

/* Never NULL. Without a segment it is a header that is always off. */
extern struct segment_header *segment;

/* Makes the segment, and offers it to the recorder that launched us, if one did. Then it is on at
 * once. Call it from a constructor; later calls do nothing.
 *
 * A forked child gets a new segment at the same address, with the same names and `kind_words`, and
 * with no rings: the bytes of the old ones must not be touched. `after_fork`, which may be NULL, is
 * then called in the child with signals blocked. */
bool segment_open(void (*after_fork)(void));

/* For a library whose descriptor the program should not see. A recorder that attaches later may
 * then be unable to open the segment. */
void segment_close_descriptor(void);

/* Changes in a forked child. Never 0. */
extern uint32_t segment_generation;

static inline bool segment_is_on(void)
{
    return atomic_load_explicit(&segment->is_on, memory_order_relaxed);
}

/* The clock that the recorder asks for. */
enum ring_clock segment_clock(void);

/* The id of a name, or 0 if there is no room. It takes system calls, so keep the id. */
uint32_t segment_name(const char *text);

/* The writer's own copy, which nothing that is written to the segment can change. */
struct ring {
    struct ring_header *header;
    uint8_t *bytes;
    uint64_t size;
};

struct ring_request {
    enum ring_kind kind;
    enum ring_clock clock;
    uint64_t size; /* A power of two, from RING_MIN_SIZE to RING_MAX_SIZE. */
    uint64_t detail[4];
};

/* A live ring for the calling thread, with all its counts and words zero. Its bytes may not be.
 * False if there is no room. */
bool segment_take_ring(const struct ring_request *request, struct ring *ring);

/* The recorder reads what is left, and then lets the ring be used again. */
void segment_end_ring(const struct ring *ring);

/* For a writer that finds no room. If the recorder's heartbeat has been still for seconds, this
 * turns the segment off. */
void segment_check_recorder(void);
