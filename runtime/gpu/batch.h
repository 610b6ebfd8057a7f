/* The events of one trace, from its first append until the worker is done with them. They lie end
 * to end in one block of memory. Event n has timestamp slot n, counted through the buffers. */
#pragma once

#include <rearview/gpu_trace.h>

struct gpu_record {
    const struct rearview_gpu_tracepoint *tracepoint; /* NULL if it was disabled. */
    uint32_t words;                                   /* Of eight bytes, this header included. */
    uint32_t slot;
    uint64_t payload[];
};

struct gpu_batch {
    struct gpu_batch *next;
    uint8_t *bytes;
    size_t size, capacity;
    void **buffers;
    uint32_t buffer_count, buffer_capacity;

    /* From the flush on. */
    void *flush_data;
    uint64_t flow;
    uint64_t dropped_count; /* Events that could not be appended. */
    uint32_t frame;
    bool deletes_flush_data, ends_frame;
};

/* A record that is not disabled, once the worker has its time. */
struct gpu_timed {
    const struct rearview_gpu_tracepoint *tracepoint;
    const void *payload;
    uint64_t time_ns; /* Or REARVIEW_GPU_LOST_TIMESTAMP. */
};

/* For memory that the worker's core had last. By default, compilers for x86 fetch it only to read,
 * and the store then waits for the other core all the same. */
static inline void gpu_prefetch_to_write(uintptr_t address)
{
#ifdef __x86_64__
    __asm__("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch((const void *)address, 1);
#endif
}

static inline struct gpu_record *gpu_record_at(const struct gpu_batch *batch, size_t offset)
{
    return (struct gpu_record *)(batch->bytes + offset);
}

static inline size_t gpu_record_size(const struct gpu_record *record)
{
    return (size_t)record->words * sizeof(uint64_t);
}

static inline size_t gpu_batch_memory(const struct gpu_batch *batch)
{
    return sizeof(*batch) + batch->capacity;
}

/* Both return false if memory is short. The first may move the records. */
bool gpu_batch_reserve(struct gpu_batch *batch, size_t more_bytes);
bool gpu_batch_add_buffer(struct gpu_batch *batch, const struct rearview_gpu_callbacks *callbacks,
                          void *driver);

/* Deletes the buffers and the events, and keeps the memory. */
void gpu_batch_clear(struct gpu_batch *batch, const struct rearview_gpu_callbacks *callbacks,
                     void *driver);

/* Frees a list of cleared batches. */
void gpu_batches_free(struct gpu_batch *first);
