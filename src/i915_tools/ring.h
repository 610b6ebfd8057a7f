/* The circular buffer of `i915 record`. When it is full it evicts whole records, oldest first. It
 * keeps the last two evicted clock correlations, because its oldest reports need those to be placed
 * in time. */
#pragma once

#include "source/i915/records.h"

struct oa_ring {
    uint8_t *bytes;
    size_t capacity, start, size;
    uint8_t evicted[2][OA_CORRELATION_SIZE]; /* The latest two correlations, older first. */
    size_t evicted_count;
};

/* The memory is taken only as it fills. */
void oa_ring_init(struct oa_ring *ring, size_t capacity);
void oa_ring_free(struct oa_ring *ring);

void oa_ring_add(struct oa_ring *ring, struct cursor records);

/* Oldest first. A failure leaves errno set. */
int oa_ring_write(const struct oa_ring *ring, int fd);
