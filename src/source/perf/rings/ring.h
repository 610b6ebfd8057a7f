/* Reads the ring buffer behind a perf event, in place. */
#pragma once

#include <linux/perf_event.h>

#include "base/buffer.h"
#include "base/cursor.h"

struct ring {
    struct perf_event_mmap_page *control;
    const uint8_t *data;
    size_t size;
    uint64_t head, tail;
    uint64_t full_at;     /* Where the head was when the ring was last nearly full. */
    bool was_crowded;     /* A sample may have found no room, since this was last cleared. */
    bool is_borrowed;     /* Its memory is another's to unmap. */
    struct buffer joined; /* A record that wraps around the end. */
};

/* `size` is a power of two, and a page or more. On failure, errno says why. */
int ring_map(struct ring *ring, int fd, size_t size);
void ring_unmap(struct ring *ring);

/* Takes in what the kernel has written so far. */
void ring_refresh(struct ring *ring);

/* The oldest record, whole. It stays valid until ring_pop(). False if there is none. */
bool ring_peek(struct ring *ring, struct cursor *record);

/* Whether records may be missing after the oldest, which has that size. The kernel tells of a loss
 * only with its next record, and that is too late to doubt the time between. */
bool ring_may_have_gap_after(const struct ring *ring, size_t size);

/* Gives a record's space back to the kernel, by the time that a 16th of the ring has been read. */
void ring_pop(struct ring *ring, size_t size);

/* For a ring that is never read: lets the kernel write less than `size` more bytes. */
void ring_leave_room(struct ring *ring, size_t size);
