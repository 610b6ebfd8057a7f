/* Reader threads. Unwinding is most of the cost of a sample, and the records must still be taken in
 * time order. So before each merge the readers go through their own rings side by side and unwind
 * every sample against the mappings as they stand; the merge then uses those stacks, except for a
 * process whose mappings have changed on the way. All zeros means no readers. */
#pragma once

#include "source/perf/decode/decoder.h"
#include "source/perf/rings/ring_set.h"

struct readers {
    VEC(struct reader *) threads;
    VEC(uint32_t) by_cpu; /* Which reader has the CPU's ring. */
    size_t least_bytes;   /* Less than this is not worth waking them for. */
    struct map changed;   /* The processes whose mappings have changed since they read, by pid. */
};

/* `choice` is the value of --threads, or NULL. */
void readers_start(struct readers *readers, const char *choice, const struct perf_access *access);
void readers_free(struct readers *readers);

/* Returns once they are done. */
void readers_unwind(struct readers *readers, struct ring_set *samples,
                    const struct decoder *decoder, uint64_t until_ns);

/* Takes each sideband record of the merge. */
void readers_follow(struct readers *readers, const struct perf_record *record);

/* The stack of the sample that the merge is at in this ring; false if it must be unwound now. */
bool readers_stack(const struct readers *readers, const struct perf_ring *ring,
                   struct raw_stack *stack);
