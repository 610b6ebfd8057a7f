/* The submitting thread's side: appending, cloning and flushing. */
#include <stdlib.h>
#include <string.h>

#include "gpu/context.h"

#define MAX_PAYLOAD_SIZE (SIZE_MAX / 4 < UINT64_C(1) << 34 ? SIZE_MAX / 4 : UINT64_C(1) << 34)

/* The cursor and the slot are kept here and not in the batch, which spares an append a
 * load. The batch's size is brought up to date when it grows or is flushed. */
struct trace {
    struct rearview_gpu_trace public;
    uint8_t *cursor, *limit;
    void *buffer;
    uint32_t slot, buffer_start, buffer_end; /* The next slot, and those of the last buffer. */
    struct gpu_batch *batch;
    uint64_t dropped_count;
};

static struct trace *trace_of(const struct rearview_gpu_trace *public)
{
    return (struct trace *)public;
}

static size_t size_of(const struct trace *trace)
{
    return trace->slot ? (size_t)(trace->cursor - trace->batch->bytes) : 0;
}

static void start_over(struct trace *trace, struct gpu_batch *batch)
{
    trace->public.on = trace->public.context->on;
    trace->batch = batch;
    trace->dropped_count = 0;
    trace->cursor = trace->limit = NULL;
    trace->slot = trace->buffer_start = trace->buffer_end = 0;
}

struct rearview_gpu_trace *rearview_gpu_trace_new(struct rearview_gpu_context *context,
                                                  void *stream)
{
    struct trace *trace = malloc(sizeof(*trace));
    if (!trace)
        return NULL;
    trace->public = (struct rearview_gpu_trace){.context = context, .stream = stream};
    start_over(trace, NULL);
    return &trace->public;
}

void rearview_gpu_trace_reset(struct rearview_gpu_trace *public)
{
    struct trace *trace = trace_of(public);
    if (trace->batch)
        gpu_batch_clear(trace->batch, &public->context->callbacks, public->context->driver);
    start_over(trace, trace->batch);
}

void rearview_gpu_trace_free(struct rearview_gpu_trace *public)
{
    if (!public)
        return;
    rearview_gpu_trace_reset(public);
    gpu_batches_free(trace_of(public)->batch);
    free(public);
}

static size_t record_size(size_t payload_size)
{
    return (sizeof(struct gpu_record) + payload_size + 7) & ~(size_t)7;
}

static bool has_room(const struct trace *trace, size_t payload_size)
{
    return trace->slot != trace->buffer_end && payload_size <= MAX_PAYLOAD_SIZE &&
           record_size(payload_size) <= (size_t)(trace->limit - trace->cursor);
}

static bool try_to_make_room(struct trace *trace, size_t payload_size)
{
    struct rearview_gpu_context *context = trace->public.context;
    if (payload_size > MAX_PAYLOAD_SIZE || (!trace->slot && gpu_queue_is_full(&context->queue)))
        return false;
    if (!trace->batch && !(trace->batch = calloc(1, sizeof(*trace->batch))))
        return false;
    struct gpu_batch *batch = trace->batch;
    batch->size = size_of(trace);
    if (!gpu_batch_reserve(batch, record_size(payload_size)))
        return false;
    trace->cursor = batch->bytes + batch->size;
    trace->limit = batch->bytes + batch->capacity;
    if (trace->slot == trace->buffer_end) {
        if (!gpu_batch_add_buffer(batch, &context->callbacks, context->driver))
            return false;
        trace->buffer = batch->buffers[batch->buffer_count - 1];
        trace->buffer_start = trace->slot;
        trace->buffer_end = trace->slot + context->callbacks.timestamps_per_buffer;
    }
    trace->public.on = &gpu_always_on;
    return true;
}

__attribute__((noinline)) static bool make_room(struct trace *trace, size_t payload_size)
{
    if (try_to_make_room(trace, payload_size))
        return true;
    trace->dropped_count++;
    return false;
}

static struct gpu_record *add_record(struct trace *trace,
                                     const struct rearview_gpu_tracepoint *tracepoint,
                                     size_t payload_size)
{
    struct gpu_record *record = (struct gpu_record *)trace->cursor;
    size_t size = record_size(payload_size);
    record->tracepoint = tracepoint;
    record->words = size / sizeof(uint64_t);
    record->slot = trace->slot++;
    trace->cursor += size;
    return record;
}

void *rearview_gpu_append(struct rearview_gpu_trace *public, void *stream,
                          const struct rearview_gpu_tracepoint *tracepoint, size_t payload_size)
{
    struct trace *trace = trace_of(public);
    if (__builtin_expect(!has_room(trace, payload_size), 0) && !make_room(trace, payload_size))
        return NULL;
    uint32_t index = trace->slot - trace->buffer_start;
    struct gpu_record *record = add_record(trace, tracepoint, payload_size);
    const struct rearview_gpu_context *context = public->context;
    context->callbacks.record_timestamp(context->driver, stream, trace->buffer, index,
                                        tracepoint->flags);
    return record->payload;
}

void rearview_gpu_capture(struct rearview_gpu_trace *public, void *stream, uint32_t offset,
                          struct rearview_gpu_address from, uint32_t size)
{
    const struct trace *trace = trace_of(public);
    const struct rearview_gpu_context *context = public->context;
    if (context->callbacks.capture_data && trace->slot > trace->buffer_start)
        context->callbacks.capture_data(context->driver, stream, trace->buffer,
                                        trace->slot - 1 - trace->buffer_start, offset, from, size);
}

uint64_t rearview_gpu_position(const struct rearview_gpu_trace *trace)
{
    return size_of(trace_of(trace));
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

static void copy_run(const struct run *run, const struct trace *to, void *stream,
                     rearview_gpu_copy_fn *copy)
{
    if (run->count)
        copy(to->public.context->driver, stream, run->from_buffer, run->from_index, run->to_buffer,
             run->to_index, run->count);
}

void rearview_gpu_clone(const struct rearview_gpu_trace *from_public, uint64_t begin, uint64_t end,
                        struct rearview_gpu_trace *to_public, void *stream,
                        rearview_gpu_copy_fn *copy)
{
    const struct trace *from = trace_of(from_public);
    struct trace *to = trace_of(to_public);
    uint32_t per_buffer = from_public->context->callbacks.timestamps_per_buffer;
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

void rearview_gpu_disable(struct rearview_gpu_trace *public, uint64_t begin, uint64_t end)
{
    const struct trace *trace = trace_of(public);
    if (end > size_of(trace))
        end = size_of(trace);
    for (uint64_t at = begin; at < end; at += gpu_record_size(gpu_record_at(trace->batch, at)))
        gpu_record_at(trace->batch, at)->tracepoint = NULL;
}

/* Returns whether there is a batch to queue. Earlier batches may share the flush data, so it can
 * only be deleted here if the worker is done with them. */
static bool prepare_empty_flush(struct trace *trace, void *flush_data, bool deletes)
{
    struct rearview_gpu_context *context = trace->public.context;
    gpu_slices_lose(&context->slices, trace->dropped_count, GPU_DROPPED_REASON);
    trace->dropped_count = 0;
    if (!deletes)
        return false;
    if (!gpu_queue_is_empty(&context->queue)) {
        if (trace->batch || (trace->batch = calloc(1, sizeof(*trace->batch))))
            return true;
        gpu_queue_finish(&context->queue);
    }
    context->callbacks.delete_flush_data(context->driver, flush_data);
    return false;
}

void rearview_gpu_flush(struct rearview_gpu_trace *public, void *flush_data, uint64_t flow,
                        uint32_t flags)
{
    struct trace *trace = trace_of(public);
    struct rearview_gpu_context *context = public->context;
    bool deletes = (flags & REARVIEW_GPU_DELETE_FLUSH_DATA) && context->callbacks.delete_flush_data;
    if (!trace->slot && !prepare_empty_flush(trace, flush_data, deletes))
        return;
    struct gpu_batch *batch = trace->batch;
    batch->size = size_of(trace);
    batch->flush_data = flush_data;
    batch->flow = flow;
    batch->dropped_count = trace->dropped_count;
    batch->deletes_flush_data = deletes;
    start_over(trace, gpu_queue_flush(&context->queue, batch));
}
