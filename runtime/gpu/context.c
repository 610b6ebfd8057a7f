/* A context's life, and what its worker does with a batch. */
#include "gpu/context.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/settings.h"

#define DEFAULT_TIMESTAMPS_PER_BUFFER 512

const uint32_t gpu_always_on = 1;

static bool reserve_timed(struct rearview_gpu_context *context, size_t count)
{
    if (count <= context->timed_capacity)
        return true;
    struct gpu_timed *timed = reallocarray(context->timed, count, sizeof(*timed));
    if (!timed)
        return false;
    context->timed = timed;
    context->timed_capacity = count;
    return true;
}

static void read_data(const struct rearview_gpu_context *context, struct gpu_record *record,
                      void *buffer, uint32_t index)
{
    const struct rearview_gpu_tracepoint *tracepoint = record->tracepoint;
    if ((uint64_t)tracepoint->data_offset + tracepoint->data_size >
        gpu_record_size(record) - sizeof(*record))
        return;
    uint8_t *place = (uint8_t *)record->payload + tracepoint->data_offset;
    const void *data = NULL;
    if (context->callbacks.read_data && context->previous_ns != REARVIEW_GPU_LOST_TIMESTAMP)
        data = context->callbacks.read_data(context->driver, buffer, index);
    if (data)
        memcpy(place, data, tracepoint->data_size);
    else
        memset(place, 0, tracepoint->data_size);
}

/* Every slot is read even if there is no room for the result: drivers take the last read to mean
 * that the GPU is done with the buffer. Returns how many events there are. */
static uint32_t read_batch(struct rearview_gpu_context *context, const struct gpu_batch *batch,
                           struct gpu_timed *timed)
{
    const struct rearview_gpu_callbacks *callbacks = &context->callbacks;
    void *const *buffer = batch->buffers;
    uint32_t count = 0, index = 0;
    for (size_t at = 0; at < batch->size; index++) {
        struct gpu_record *record = gpu_record_at(batch, at);
        at += gpu_record_size(record);
        if (index == callbacks->timestamps_per_buffer) {
            buffer++;
            index = 0;
        }
        const struct rearview_gpu_tracepoint *tracepoint = record->tracepoint;
        if (!tracepoint)
            continue;
        uint64_t time_ns = callbacks->read_timestamp(context->driver, *buffer, index,
                                                     tracepoint->flags, batch->flush_data);
        if (time_ns != REARVIEW_GPU_NO_TIMESTAMP)
            context->previous_ns = time_ns;
        if (tracepoint->data_size)
            read_data(context, record, *buffer, index);
        if (timed)
            timed[count] = (struct gpu_timed){tracepoint, record->payload, context->previous_ns};
        count++;
    }
    return count;
}

/* Returns how many events have no time. */
static uint64_t run_hooks(const struct rearview_gpu_context *context, const struct gpu_batch *batch,
                          uint32_t count)
{
    uint64_t untimed_count = 0;
    for (const struct gpu_timed *event = context->timed; count--; event++) {
        if (event->time_ns == REARVIEW_GPU_LOST_TIMESTAMP)
            untimed_count++;
        else if (event->tracepoint->hook)
            event->tracepoint->hook(&(struct rearview_gpu_event){
                event->tracepoint, context->driver, event->time_ns, event->payload,
                batch->flush_data, batch->frame, context->batch_number});
    }
    return untimed_count;
}

static void send_batch(struct rearview_gpu_context *context, const struct gpu_batch *batch)
{
    bool has_room = reserve_timed(context, batch->size / sizeof(struct gpu_record));
    uint32_t read_count = read_batch(context, batch, has_room ? context->timed : NULL);
    uint32_t count = has_room ? read_count : 0;
    uint64_t dropped_count = batch->dropped_count + read_count - count;
    if (batch->frame != context->frame)
        context->batch_number = 0;
    context->frame = batch->frame;

    uint64_t untimed_count = run_hooks(context, batch, count);
    if (context->printer.output)
        gpu_print_batch(&context->printer, context->timed, count, untimed_count + dropped_count,
                        batch->frame, context->batch_number);
    bool is_recorded = rearview_is_on();
    if (is_recorded) {
        gpu_slices_add(&context->slices, context->timed, count, batch->flow);
        gpu_slices_lose(&context->slices, untimed_count, "GPU timestamps that could not be read");
        gpu_slices_lose(&context->slices, dropped_count, GPU_DROPPED_REASON);
    }
    if (!is_recorded || dropped_count)
        gpu_slices_end_all(&context->slices);
    context->batch_number++;
    atomic_fetch_add_explicit(&segment->gpu_read, 1, memory_order_release);
}

static void take_batch(void *argument, struct gpu_batch *batch)
{
    struct rearview_gpu_context *context = argument;
    if (batch->size)
        send_batch(context, batch);
    if (batch->ends_frame && context->printer.output)
        gpu_print_end_of_frame(&context->printer);
    gpu_batch_clear(batch, &context->callbacks, context->driver);
    if (batch->deletes_flush_data)
        context->callbacks.delete_flush_data(context->driver, batch->flush_data);
}

struct rearview_gpu_context *
rearview_gpu_context_new(const char *name, const struct rearview_gpu_callbacks *callbacks,
                         void *driver, uint32_t flags)
{
    if (!callbacks || !callbacks->create_buffer || !callbacks->delete_buffer ||
        !callbacks->record_timestamp || !callbacks->read_timestamp) {
        errno = EINVAL;
        return NULL;
    }
    struct rearview_gpu_context *context = aligned_alloc(CACHE_LINE, sizeof(*context));
    if (!context)
        return NULL;
    *context = (struct rearview_gpu_context){
        .callbacks = *callbacks, .driver = driver, .previous_ns = REARVIEW_GPU_LOST_TIMESTAMP};
    if (!gpu_slices_open(&context->slices, name && *name ? name : "queue")) {
        free(context);
        return NULL;
    }
    if (!context->callbacks.timestamps_per_buffer)
        context->callbacks.timestamps_per_buffer = DEFAULT_TIMESTAMPS_PER_BUFFER;
    static atomic_uint next_id;
    gpu_printer_open(&context->printer, atomic_fetch_add(&next_id, 1));
    context->outputs = (context->printer.output ? REARVIEW_GPU_TO_FILE : 0) |
                       (gpu_settings()->markers ? REARVIEW_GPU_TO_STREAM : 0);
    context->on =
        context->outputs || flags & REARVIEW_GPU_ALWAYS_ON ? &gpu_always_on : rearview_switch_;
    gpu_queue_init(&context->queue, (struct gpu_consumer){take_batch, context});
    return context;
}

void rearview_gpu_context_free(struct rearview_gpu_context *context)
{
    if (!context)
        return;
    gpu_queue_close(&context->queue);
    if (context->printer.output)
        gpu_printer_close(&context->printer);
    gpu_slices_close(&context->slices);
    free(context->timed);
    free(context);
}

void *rearview_gpu_context_driver(const struct rearview_gpu_context *context)
{
    return context->driver;
}

uint32_t rearview_gpu_outputs(const struct rearview_gpu_context *context)
{
    return context->outputs | (rearview_is_on() ? REARVIEW_GPU_TO_RECORDER : 0);
}

uint64_t rearview_gpu_submit_begin(const char *name)
{
    if (!rearview_is_on())
        return 0;
    uint64_t flow = rearview_new_flow();
    rearview_begin_with(name, NULL, 0, flow);
    return flow;
}

void rearview_gpu_submit_end(uint64_t flow)
{
    if (flow)
        rearview_end();
}

void rearview_gpu_process(struct rearview_gpu_context *context, bool end_of_frame)
{
    gpu_queue_process(&context->queue, end_of_frame);
}

void rearview_gpu_set_frame(struct rearview_gpu_context *context, uint32_t frame)
{
    gpu_queue_set_frame(&context->queue, frame);
}

void rearview_gpu_finish(struct rearview_gpu_context *context)
{
    gpu_queue_finish(&context->queue);
}

void rearview_gpu_lose(struct rearview_gpu_context *context, uint64_t count, const char *reason)
{
    gpu_slices_lose(&context->slices, count, reason);
}
