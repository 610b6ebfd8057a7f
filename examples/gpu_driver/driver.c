/* A driver for an imaginary GPU, with tracepoints. The GPU is a thread that runs command buffers.
 * Its clock is a 32-bit counter at about 19.2 MHz.
 *
 *     REARVIEW_GPU_TRACES=print build/examples/gpu_driver 2
 *     build/rearview record -- build/examples/gpu_driver 120 */
#include <pthread.h>
#include <rearview/trace.h>
#include <semaphore.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "toy_tracepoints.h"

#define TICKS_PER_NS 0.0192
#define MAX_COMMANDS 64

struct command {
    uint32_t vertices;
    uint32_t *timestamp; /* If set, the command writes the time there instead of drawing. */
};

struct command_buffer {
    struct command commands[MAX_COMMANDS];
    size_t count;
    sem_t fence;
};

struct device {
    int ring[2]; /* A pipe of command buffers. */
    struct rearview_gpu_clock *clock;
};

/* The hardware */

static uint64_t read_counter(void *device)
{
    (void)device;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_RAW, &now);
    return (uint32_t)(uint64_t)((now.tv_sec * 1e9 + now.tv_nsec) * TICKS_PER_NS);
}

static void *run_gpu(void *argument)
{
    struct device *device = argument;
    struct command_buffer *buffer;
    while (read(device->ring[0], &buffer, sizeof(buffer)) == sizeof(buffer)) {
        for (struct command *c = buffer->commands; c < buffer->commands + buffer->count; c++) {
            if (c->timestamp)
                *c->timestamp = read_counter(device);
            else
                usleep(c->vertices / 10);
        }
        sem_post(&buffer->fence);
    }
    return NULL;
}

/* The callbacks. A command buffer is both the stream and the flush data. */

static void emit(struct command_buffer *buffer, struct command command)
{
    if (buffer->count == MAX_COMMANDS)
        abort();
    buffer->commands[buffer->count++] = command;
}

static void *create_buffer(void *device, uint32_t count)
{
    (void)device;
    return calloc(count, sizeof(uint32_t));
}

static void delete_buffer(void *device, void *timestamps)
{
    (void)device;
    free(timestamps);
}

static void record_timestamp(void *device, void *stream, void *timestamps, uint32_t index,
                             uint32_t flags)
{
    (void)device, (void)flags;
    emit(stream, (struct command){.timestamp = (uint32_t *)timestamps + index});
}

static void wait_for(struct command_buffer *buffer)
{
    while (sem_wait(&buffer->fence) != 0)
        ;
    sem_post(&buffer->fence);
}

static uint64_t read_timestamp(void *driver, void *timestamps, uint32_t index, uint32_t flags,
                               void *flush_data)
{
    (void)flags;
    struct device *device = driver;
    wait_for(flush_data);
    /* A pair from after the work lets its times be interpolated. */
    if (index == 0)
        rearview_gpu_clock_correlate(device->clock, read_counter, device);
    return rearview_gpu_clock_to_ns(device->clock, ((uint32_t *)timestamps)[index], 0);
}

static void delete_flush_data(void *device, void *flush_data)
{
    (void)device;
    wait_for(flush_data);
    free(flush_data);
}

/* The driver */

static void record_pass(struct rearview_gpu_trace *trace, const char *label, int draws,
                        uint32_t vertices)
{
    trace_start_pass(trace, label);
    for (int i = 0; i < draws; i++) {
        trace_start_draw(trace, vertices);
        emit(trace->stream, (struct command){.vertices = vertices});
        trace_end_draw(trace);
    }
    trace_end_pass(trace);
}

static void render_frame(struct device *device, struct rearview_gpu_trace *trace, long frame)
{
    struct command_buffer *buffer = calloc(1, sizeof(*buffer));
    if (!buffer)
        abort();
    sem_init(&buffer->fence, 0, 0);
    trace->stream = buffer;
    record_pass(trace, "shadows", 2, frame % 50 == 49 ? 150000 : 6000);
    record_pass(trace, "scene", 3, 12000);

    uint64_t flow = rearview_gpu_submit_begin("submit");
    if (write(device->ring[1], &buffer, sizeof(buffer)) != sizeof(buffer))
        abort();
    rearview_gpu_submit_end(flow);

    /* This engine draws one frame at a time. The library does not need the wait. */
    wait_for(buffer);
    rearview_gpu_flush(trace, buffer, flow, REARVIEW_GPU_DELETE_FLUSH_DATA);
    rearview_gpu_process(trace->context, true);
    REARVIEW_FRAME_END();
}

int main(int argc, char **argv)
{
    static const struct rearview_gpu_callbacks callbacks = {
        .create_buffer = create_buffer,
        .delete_buffer = delete_buffer,
        .record_timestamp = record_timestamp,
        .read_timestamp = read_timestamp,
        .delete_flush_data = delete_flush_data,
    };
    struct device device = {.clock = rearview_gpu_clock_new(1 / TICKS_PER_NS, 32)};
    struct rearview_gpu_context *context = rearview_gpu_context_new("3D", &callbacks, &device, 0);
    struct rearview_gpu_trace *trace = context ? rearview_gpu_trace_new(context, NULL) : NULL;
    pthread_t gpu;
    if (!device.clock || !trace || pipe(device.ring) != 0 ||
        pthread_create(&gpu, NULL, run_gpu, &device) != 0)
        return 1;
    rearview_gpu_clock_correlate(device.clock, read_counter, &device);

    long frames = argc > 1 ? strtol(argv[1], NULL, 10) : 120;
    for (long frame = 0; frame < frames; frame++)
        render_frame(&device, trace, frame);

    rearview_gpu_trace_free(trace);
    rearview_gpu_context_free(context);
    close(device.ring[1]);
    pthread_join(gpu, NULL);
    rearview_gpu_clock_free(device.clock);
    return 0;
}
