#include "i915_tools/ring.h"

#include "base/file.h"

void oa_ring_init(struct oa_ring *ring, size_t capacity)
{
    *ring = (struct oa_ring){.bytes = must_map_zeros(capacity), .capacity = capacity};
}

void oa_ring_free(struct oa_ring *ring)
{
    unmap_zeros(ring->bytes, ring->capacity);
    *ring = (struct oa_ring){0};
}

static void peek(const struct oa_ring *ring, uint8_t *out, size_t size)
{
    size_t first = MIN(size, ring->capacity - ring->start);
    memcpy(out, ring->bytes + ring->start, first);
    memcpy(out + first, ring->bytes, size - first);
}

static void evict(struct oa_ring *ring)
{
    uint8_t bytes[OA_HEADER_SIZE];
    peek(ring, bytes, sizeof bytes);
    struct cursor header = cursor_over(bytes, sizeof bytes);
    uint32_t type = cursor_u32(&header), size = cursor_u32(&header) >> 16;
    if (type == OA_RECORD_CORRELATION) {
        if (ring->evicted_count == COUNT_OF(ring->evicted))
            memcpy(ring->evicted[0], ring->evicted[--ring->evicted_count], OA_CORRELATION_SIZE);
        peek(ring, ring->evicted[ring->evicted_count++], OA_CORRELATION_SIZE);
    }
    ring->start = (ring->start + size) % ring->capacity;
    ring->size -= size;
}

void oa_ring_add(struct oa_ring *ring, struct cursor records)
{
    struct oa_reader reader = {.left = records};
    const uint8_t *at = records.at;
    for (struct oa_record record; oa_reader_next(&reader, &record); at = reader.left.at) {
        size_t size = OA_HEADER_SIZE + record.payload.left;
        if (size > ring->capacity)
            continue;
        while (ring->capacity - ring->size < size)
            evict(ring);
        size_t end = (ring->start + ring->size) % ring->capacity;
        size_t first = MIN(size, ring->capacity - end);
        memcpy(ring->bytes + end, at, first);
        memcpy(ring->bytes, at + first, size - first);
        ring->size += size;
    }
}

int oa_ring_write(const struct oa_ring *ring, int fd)
{
    size_t first = MIN(ring->size, ring->capacity - ring->start);
    return file_write_all(fd, ring->evicted, ring->evicted_count * OA_CORRELATION_SIZE) < 0 ||
                   file_write_all(fd, ring->bytes + ring->start, first) < 0
               ? -1
               : file_write_all(fd, ring->bytes, ring->size - first);
}
