/* Reads the samples that the preloaded library has left in one process. All of it is untrusted. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "source/timer/layout.h"

/* Takes the next sample of `records`, whose first byte is at `position` in the ring. False at the
 * end, and at anything that the library cannot have written. */
bool timer_sample_next(struct cursor *records, uint64_t *position, struct timer_sample *sample,
                       struct cursor *frames, struct cursor *stack);

/* All zeros is one that has not been read. */
struct timer_ring {
    uint64_t address; /* Of the struct timer_status. */
    uint64_t tail, periods;
};

struct timer_reading {
    struct timer_status status;
    uint64_t position;     /* Of the first of `records`. */
    uint64_t lost_periods; /* Those that were overwritten before they could be read. */
    bool is_put_off;       /* A sample was being written, so none was read. */
};

/* Replaces `records` with the samples that are new. False if the library is not at `ring->address`,
 * has not started, or cannot be read. */
bool timer_ring_read(struct timer_ring *ring, pid_t tid, uint64_t ring_size,
                     struct timer_reading *reading, struct buffer *records);

/* From then on the library's samples have their Python frames, in forked children too. */
bool timer_ring_set_python(const struct timer_ring *ring, pid_t tid,
                           const struct python_layout *layout);
