#include "gpu/batch.h"

#include <stdlib.h>

#define FIRST_CAPACITY 512

bool gpu_batch_reserve(struct gpu_batch *batch, size_t more_bytes)
{
    if (more_bytes <= batch->capacity - batch->size)
        return true;
    size_t capacity = batch->capacity ? 2 * batch->capacity : FIRST_CAPACITY;
    if (capacity < batch->size + more_bytes)
        capacity = batch->size + more_bytes;
    uint8_t *bytes = realloc(batch->bytes, capacity);
    if (!bytes)
        return false;
    batch->bytes = bytes;
    batch->capacity = capacity;
    return true;
}

bool gpu_batch_add_buffer(struct gpu_batch *batch, const struct rearview_gpu_callbacks *callbacks,
                          void *driver)
{
    if (((uint64_t)batch->buffer_count + 1) * callbacks->timestamps_per_buffer > UINT32_MAX)
        return false;
    if (batch->buffer_count == batch->buffer_capacity) {
        uint32_t capacity = 2 * batch->buffer_capacity + 2;
        void **buffers = reallocarray(batch->buffers, capacity, sizeof(*buffers));
        if (!buffers)
            return false;
        batch->buffers = buffers;
        batch->buffer_capacity = capacity;
    }
    void *buffer = callbacks->create_buffer(driver, callbacks->timestamps_per_buffer);
    if (buffer)
        batch->buffers[batch->buffer_count++] = buffer;
    return buffer != NULL;
}

void gpu_batch_clear(struct gpu_batch *batch, const struct rearview_gpu_callbacks *callbacks,
                     void *driver)
{
    for (uint32_t i = 0; i < batch->buffer_count; i++)
        callbacks->delete_buffer(driver, batch->buffers[i]);
    batch->buffer_count = 0;
    batch->size = 0;
}

void gpu_batches_free(struct gpu_batch *first)
{
    while (first) {
        struct gpu_batch *next = first->next;
        free(first->bytes);
        free(first->buffers);
        free(first);
        first = next;
    }
}
