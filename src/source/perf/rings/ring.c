#include "source/perf/rings/ring.h"

#include <limits.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/units.h"

/* A mapping with the longest path, and the notice of a loss before it, are smaller. */
#define SIDEBAND_RECORD_SIZE (PATH_MAX + 256)
#define LARGEST_RECORD_SIZE (UINT16_MAX + 256)

int ring_map(struct ring *ring, int fd, size_t size)
{
    size_t page = (size_t)getpagesize();
    void *memory = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return -1;
    *ring = (struct ring){.control = memory, .data = (uint8_t *)memory + page, .size = size};
    return 0;
}

void ring_unmap(struct ring *ring)
{
    if (ring->control && !ring->is_borrowed)
        munmap(ring->control, (size_t)getpagesize() + ring->size);
    vec_free(&ring->joined);
    *ring = (struct ring){0};
}

void ring_refresh(struct ring *ring)
{
    ring->head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

bool ring_peek(struct ring *ring, struct cursor *record)
{
    if (ring->tail == ring->head)
        return false;
    /* Records are multiples of eight bytes, so a header never wraps. */
    size_t offset = ring->tail & (ring->size - 1), to_end = ring->size - offset;
    struct perf_event_header header;
    memcpy(&header, ring->data + offset, sizeof header);
    if (header.size < sizeof header || header.size > ring->head - ring->tail) {
        ring_pop(ring, ring->head - ring->tail);
        return false;
    }
    *record = cursor_over(ring->data + offset, header.size);
    if (header.size > to_end) {
        ring->joined.count = 0;
        buffer_bytes(&ring->joined, ring->data + offset, to_end);
        buffer_bytes(&ring->joined, ring->data, header.size - to_end);
        record->at = ring->joined.items;
    }
    return true;
}

/* A ring can fill again before its reader has come to the first gap. */
bool ring_may_have_gap_after(const struct ring *ring, size_t size)
{
    uint64_t next = ring->tail + size;
    if (next >= ring->full_at)
        return next == ring->full_at;
    struct perf_event_header header;
    memcpy(&header, ring->data + (next & (ring->size - 1)), sizeof header);
    return header.type == PERF_RECORD_LOST;
}

void ring_pop(struct ring *ring, size_t size)
{
    /* Each store takes the cache line from the CPU that is writing to the ring. */
    bool ends_part = (ring->tail ^ (ring->tail + size)) >= ring->size / 16;
    ring->tail += size;
    if (!ends_part && ring->tail != ring->head)
        return;
    /* The head is read last, since the ring may fill for as long as the old tail stands. */
    uint64_t end = ring->control->data_tail + ring->size;
    __atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_SEQ_CST);
    uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_SEQ_CST);
    uint64_t room = minus(end, head);
    if (room < SIDEBAND_RECORD_SIZE)
        ring->full_at = head;
    ring->was_crowded |= room <= MIN(ring->size / 2, LARGEST_RECORD_SIZE);
}

void ring_leave_room(struct ring *ring, size_t size)
{
    ring_refresh(ring);
    __atomic_store_n(&ring->control->data_tail, ring->head + size - ring->size, __ATOMIC_RELEASE);
}
