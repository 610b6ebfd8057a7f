/* The submitting thread's side: appending, cloning and flushing. */
#include <stdlib.h>
#include <string.h>

#include "gpu/context.h"

#define PREFETCH_BYTES 1024
#define MAX_PAYLOAD_SIZE (SIZE_MAX / 4 < UINT64_C(1) << 34 ? SIZE_MAX / 4 : UINT64_C(1) << 34)

typedef void record_fn(void *driver, void *stream, void *buffer, uint32_t index, uint32_t flags);

/* The cursor and the slot are kept here and not in the batch, which spares an append a load.
 * The batch's size is brought up to date when it grows or is flushed. */
struct full_trace {
    struct rearview_gpu_trace public;
    uint8_t *cursor, *limit;
    record_fn *record_timestamp;
    void *driver, *buffer;
    uint32_t slot, buffer_start, buffer_end; /* The next slot, and those of the last buffer. */
    struct gpu_batch *batch;
    uint64_t dropped_count;
};

static struct full_trace *full(const struct rearview_gpu_trace *trace)
{
    return (struct full_trace *)trace;
}

static size_t size_of(const struct full_trace *self)
{
    return self->slot ? (size_t)(self->cursor - self->batch->bytes) : 0;
}

static void start_over(struct full_trace *self, struct gpu_batch *batch)
{
    self->public.on = self->public.context->on;
    self->batch = batch;
    self->dropped_count = 0;
    self->cursor = self->limit = NULL;
    self->slot = self->buffer_start = self->buffer_end = 0;
}

struct rearview_gpu_trace *rearview_gpu_trace_new(struct rearview_gpu_context *context,
                                                  void *stream)
{
    struct full_trace *self = malloc(sizeof(*self));
    if (!self)
        return NULL;
    self->public = (struct rearview_gpu_trace){.context = context, .stream = stream};
    self->record_timestamp = context->callbacks.record_timestamp;
    self->driver = context->driver;
    start_over(self, NULL);
    return &self->public;
}

void rearview_gpu_trace_reset(struct rearview_gpu_trace *trace)
{
    struct full_trace *self = full(trace);
    if (self->batch)
        gpu_batch_clear(self->batch, &trace->context->callbacks, trace->context->driver);
    start_over(self, self->batch);
}

void rearview_gpu_trace_free(struct rearview_gpu_trace *trace)
{
    if (!trace)
        return;
    rearview_gpu_trace_reset(trace);
    gpu_batches_free(full(trace)->batch);
    free(trace);
}

static size_t record_size(size_t payload_size)
{
    return (sizeof(struct gpu_record) + payload_size + 7) & ~(size_t)7;
}

static bool has_room(const struct full_trace *self, size_t payload_size)
{
    size_t room = self->limit - self->cursor;
    return __builtin_expect(self->slot != self->buffer_end, 1) &&
           __builtin_expect(payload_size <= MAX_PAYLOAD_SIZE, 1) &&
           record_size(payload_size) <= room;
}

static bool try_to_make_room(struct full_trace *self, size_t payload_size)
{
    struct rearview_gpu_context *context = self->public.context;
    if (payload_size > MAX_PAYLOAD_SIZE || (!self->slot && gpu_queue_is_full(&context->queue)))
        return false;
    if (!self->batch && !(self->batch = calloc(1, sizeof(*self->batch))))
        return false;
    struct gpu_batch *batch = self->batch;
    batch->size = size_of(self);
    if (!gpu_batch_reserve(batch, record_size(payload_size)))
        return false;
    self->cursor = batch->bytes + batch->size;
    self->limit = batch->bytes + batch->capacity;
    if (self->slot == self->buffer_end) {
        if (!gpu_batch_add_buffer(batch, &context->callbacks, context->driver))
            return false;
        self->buffer = batch->buffers[batch->buffer_count - 1];
        self->buffer_start = self->slot;
        self->buffer_end = self->slot + context->callbacks.timestamps_per_buffer;
    }
    self->public.on = &gpu_always_on;
    return true;
}

static bool make_room(struct full_trace *self, size_t payload_size)
{
    if (try_to_make_room(self, payload_size))
        return true;
    self->dropped_count++;
    return false;
}

static struct gpu_record *add_record(struct full_trace *self,
                                     const struct rearview_gpu_tracepoint *tracepoint,
                                     size_t payload_size)
{
    struct gpu_record *record = (struct gpu_record *)self->cursor;
    size_t size = record_size(payload_size);
    record->tracepoint = tracepoint;
    record->words = size / sizeof(uint64_t);
    record->slot = self->slot++;
    self->cursor += size;
    gpu_prefetch_to_write((uintptr_t)record + PREFETCH_BYTES);
    return record;
}

static inline void *append(struct full_trace *self, void *stream,
                           const struct rearview_gpu_tracepoint *tracepoint, size_t payload_size)
{
    /* Every load comes before the first store, which it could otherwise have to wait for. */
    record_fn *record_timestamp = self->record_timestamp;
    void *driver = self->driver, *buffer = self->buffer;
    uint32_t index = self->slot - self->buffer_start, flags = tracepoint->flags;
    struct gpu_record *record = add_record(self, tracepoint, payload_size);
    record_timestamp(driver, stream, buffer, index, flags);
    return record->payload;
}

/* Apart, so that the usual append saves no registers for it. */
__attribute__((noinline)) static void *
append_after_making_room(struct full_trace *self, void *stream,
                         const struct rearview_gpu_tracepoint *tracepoint, size_t payload_size)
{
    return make_room(self, payload_size) ? append(self, stream, tracepoint, payload_size) : NULL;
}

void *rearview_gpu_append(struct rearview_gpu_trace *trace, void *stream,
                          const struct rearview_gpu_tracepoint *tracepoint, size_t payload_size)
{
    struct full_trace *self = full(trace);
    if (__builtin_expect(!has_room(self, payload_size), 0))
        return append_after_making_room(self, stream, tracepoint, payload_size);
    return append(self, stream, tracepoint, payload_size);
}

void rearview_gpu_capture(struct rearview_gpu_trace *trace, void *stream, uint32_t offset,
                          struct rearview_gpu_address from, uint32_t size)
{
    const struct full_trace *self = full(trace);
    const struct rearview_gpu_context *context = trace->context;
    if (context->callbacks.capture_data && self->slot > self->buffer_start)
        context->callbacks.capture_data(context->driver, stream, self->buffer,
                                        self->slot - 1 - self->buffer_start, offset, from, size);
}

uint64_t rearview_gpu_position(const struct rearview_gpu_trace *trace)
{
    return size_of(full(trace));
}

/* Slots that follow each other in both buffers, and so take one command to copy. */
struct run {
    void *from_buffer, *to_buffer;
    uint32_t from_index, to_index, count;
};

static bool run_continues(const struct run *run, const struct run *next)
{
    return run->count && next->from_index == run->from_index + run->count &&
           next->to_index == run->to_index + run->count && next->from_buffer == run->from_buffer &&
           next->to_buffer == run->to_buffer;
}

static void copy_run(const struct run *run, const struct full_trace *to, void *stream,
                     rearview_gpu_copy_fn *copy)
{
    if (run->count)
        copy(to->public.context->driver, stream, run->from_buffer, run->from_index, run->to_buffer,
             run->to_index, run->count);
}

void rearview_gpu_clone(const struct rearview_gpu_trace *from_trace, uint64_t begin, uint64_t end,
                        struct rearview_gpu_trace *to_trace, void *stream,
                        rearview_gpu_copy_fn *copy)
{
    const struct full_trace *from = full(from_trace);
    struct full_trace *to = full(to_trace);
    uint32_t per_buffer = from_trace->context->callbacks.timestamps_per_buffer;
    if (end > size_of(from))
        end = size_of(from);
    if (begin == 0 && end == size_of(from))
        to->dropped_count += from->dropped_count;
    struct run run = {0};
    for (uint64_t at = begin; at < end; at += gpu_record_size(gpu_record_at(from->batch, at))) {
        /* By value, since a trace that is cloned onto its own end may move. */
        const struct gpu_record header = *gpu_record_at(from->batch, at);
        size_t payload_size = gpu_record_size(&header) - sizeof(header);
        if (!header.tracepoint || (!has_room(to, payload_size) && !make_room(to, payload_size)))
            continue;
        struct run next = {.from_buffer = from->batch->buffers[header.slot / per_buffer],
                           .from_index = header.slot % per_buffer,
                           .to_buffer = to->buffer,
                           .to_index = to->slot - to->buffer_start};
        memcpy(add_record(to, header.tracepoint, payload_size)->payload,
               gpu_record_at(from->batch, at)->payload, payload_size);
        if (!run_continues(&run, &next)) {
            copy_run(&run, to, stream, copy);
            run = next;
        }
        run.count++;
    }
    copy_run(&run, to, stream, copy);
}

void rearview_gpu_disable(struct rearview_gpu_trace *trace, uint64_t begin, uint64_t end)
{
    const struct full_trace *self = full(trace);
    if (end > size_of(self))
        end = size_of(self);
    for (uint64_t at = begin; at < end; at += gpu_record_size(gpu_record_at(self->batch, at)))
        gpu_record_at(self->batch, at)->tracepoint = NULL;
}

/* Returns whether there is a batch to queue. Earlier batches may share the flush data, so it can
 * only be deleted here if the worker is done with them. */
static bool prepare_empty_flush(struct full_trace *self, void *flush_data, bool deletes)
{
    struct rearview_gpu_context *context = self->public.context;
    gpu_slices_lose(&context->slices, self->dropped_count, GPU_DROPPED_REASON);
    self->dropped_count = 0;
    if (!deletes)
        return false;
    if (!gpu_queue_is_empty(&context->queue)) {
        if (self->batch || (self->batch = calloc(1, sizeof(*self->batch))))
            return true;
        gpu_queue_finish(&context->queue);
    }
    context->callbacks.delete_flush_data(context->driver, flush_data);
    return false;
}

void rearview_gpu_flush(struct rearview_gpu_trace *trace, void *flush_data, uint64_t flow,
                        uint32_t flags)
{
    struct full_trace *self = full(trace);
    struct rearview_gpu_context *context = trace->context;
    bool deletes = (flags & REARVIEW_GPU_DELETE_FLUSH_DATA) && context->callbacks.delete_flush_data;
    if (!self->slot && !prepare_empty_flush(self, flush_data, deletes))
        return;
    struct gpu_batch *batch = self->batch;
    batch->size = size_of(self);
    batch->flush_data = flush_data;
    batch->flow = flow;
    batch->dropped_count = self->dropped_count;
    batch->deletes_flush_data = deletes;
    if (batch->size)
        atomic_fetch_add_explicit(&segment->gpu_flushed, 1, memory_order_relaxed);
    start_over(self, gpu_queue_flush(&context->queue, batch));
}
