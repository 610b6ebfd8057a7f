/* GPU tracepoints for drivers and engines, tied to no graphics API. Link with -lrearview.
 *
 * A context stands for one engine or queue, and a trace for one command stream. A tracepoint adds
 * an event to a trace, and has the driver put a command that writes a timestamp into the stream.
 * Traces are recorded in any order and flushed in the order of their submission. The context's
 * worker thread then reads the timestamps back, and sends the events to a Rearview recorder, if
 * one is attached, and to the output that $REARVIEW_GPU_TRACES names.
 *
 * One thread at a time may use a trace. Any thread may use a context or a clock at any time.
 * Neither contexts nor traces work in the child of a fork, which makes its own.
 * Members named `reserved` must be zero. rearview-tracegen writes the tracepoints for you. */
#ifndef REARVIEW_GPU_TRACE_H
#define REARVIEW_GPU_TRACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* Contexts */

struct rearview_gpu_context;

/* What read_timestamp may return instead of a time. */
#define REARVIEW_GPU_NO_TIMESTAMP UINT64_C(0)  /* None was taken: the previous one stands. */
#define REARVIEW_GPU_LOST_TIMESTAMP UINT64_MAX /* It cannot be read: the event counts as loss. */

/* Somewhere in the GPU's memory, in the driver's own terms. */
struct rearview_gpu_address {
    void *buffer;
    uint64_t offset;
};

/* The driver's half. `driver` is what was given to rearview_gpu_context_new, and `flags` are the
 * tracepoint's. The worker runs read_timestamp and read_data. Both it and the driver's threads run
 * delete_buffer and delete_flush_data, with none of the library's locks held. */
struct rearview_gpu_callbacks {
    /* A buffer for `count` timestamps. After NULL, the event that needed it counts as loss. */
    void *(*create_buffer)(void *driver, uint32_t count);
    void (*delete_buffer)(void *driver, void *buffer);
    /* Adds to `stream` a command that writes the time into slot `index`. */
    void (*record_timestamp)(void *driver, void *stream, void *buffer, uint32_t index,
                             uint32_t flags);
    /* Nanoseconds on CLOCK_MONOTONIC. It may wait for the GPU. Slots are read in order. */
    uint64_t (*read_timestamp)(void *driver, void *buffer, uint32_t index, uint32_t flags,
                               void *flush_data);
    /* Optional. */
    void (*delete_flush_data)(void *driver, void *flush_data);

    /* Optional, for arguments that only the GPU knows, such as those of an indirect draw. The first
     * adds a command that copies `size` bytes to `offset` in room that the driver keeps beside slot
     * `index`. The second returns that room, or NULL, once the slot's timestamp has been read. */
    void (*capture_data)(void *driver, void *stream, void *buffer, uint32_t index, uint32_t offset,
                         struct rearview_gpu_address from, uint32_t size);
    const void *(*read_data)(void *driver, void *buffer, uint32_t index);

    uint32_t timestamps_per_buffer; /* 0 stands for 512. */
    void *reserved[8];
};

/* Tracepoints are on even while nothing listens: for a driver's own hooks, and for command streams
 * that are recorded once and may still be submitted when a recorder attaches. */
#define REARVIEW_GPU_ALWAYS_ON 1u

/* `name` names the track on the timeline, and is copied, as are the callbacks. NULL, with errno,
 * if memory is short or a callback is missing. The worker starts when it first has work. */
struct rearview_gpu_context *
rearview_gpu_context_new(const char *name, const struct rearview_gpu_callbacks *callbacks,
                         void *driver, uint32_t flags);

/* Waits for all that was flushed, and ends the worker. Free the context's traces first. */
void rearview_gpu_context_free(struct rearview_gpu_context *context);

void *rearview_gpu_context_driver(const struct rearview_gpu_context *context);

/* Who listens at this moment. */
#define REARVIEW_GPU_TO_RECORDER 1u
#define REARVIEW_GPU_TO_FILE 2u   /* Text, CSV or JSON. */
#define REARVIEW_GPU_TO_STREAM 4u /* Markers in the command stream. */
uint32_t rearview_gpu_outputs(const struct rearview_gpu_context *context);

/* Tracepoints */

/* A begin and the next end with the same `range` make a slice, even from different traces and
 * batches. Slices nest. One that outlasts the slice around it is cut there and continued. */
enum rearview_gpu_kind { REARVIEW_GPU_INSTANT, REARVIEW_GPU_BEGIN, REARVIEW_GPU_END };

/* What a hook is told. It may gain members. */
struct rearview_gpu_event {
    const struct rearview_gpu_tracepoint *tracepoint;
    void *driver;
    uint64_t time_ns;
    const void *payload;
    void *flush_data;
    uint32_t frame, batch;
};

struct rearview_gpu_fields;

/* It must last as long as the contexts that it is used with. */
struct rearview_gpu_tracepoint {
    const char *name;
    enum rearview_gpu_kind kind;
    uint32_t flags;    /* The driver's own. */
    const char *range; /* Also the slice's name, unless `describe` gives one. NULL: `name`. */
    const char *lane;  /* NULL, or a further track, for work that overlaps the context's own. */
    /* Both are optional, and run on the worker. `describe` may run more than once. */
    void (*describe)(struct rearview_gpu_fields *fields, const void *payload);
    void (*hook)(const struct rearview_gpu_event *event);
    uint32_t data_offset, data_size; /* The part of the payload that read_data fills. */
    void *reserved[4];
};

/* For `describe`. The fields of a slice's begin and end become its arguments: numbers if `format`
 * is one decimal or floating conversion and no more, and otherwise text. */
__attribute__((format(printf, 3, 4))) void
rearview_gpu_field(struct rearview_gpu_fields *fields, const char *name, const char *format, ...);

/* Replaces the fields in text and JSON, but not on the timeline. */
__attribute__((format(printf, 2, 3))) void rearview_gpu_print(struct rearview_gpu_fields *fields,
                                                              const char *format, ...);

/* Names the slice. NULL and "" change nothing. */
void rearview_gpu_name_slice(struct rearview_gpu_fields *fields, const char *name);

/* Reads a list such as "+draw,-blit" or "-all,draw" from the environment variable, and returns
 * `defaults` with bit i set or cleared for names[i]. */
uint64_t rearview_gpu_toggles(const char *variable, const char *const *names, uint32_t count,
                              uint64_t defaults);

/* Traces */

/* Only the library makes these: they have further members. */
struct rearview_gpu_trace {
    const uint32_t *on;
    struct rearview_gpu_context *context;
    void *stream; /* For tracepoints that are not given one. The driver may change it. */
};

/* NULL if memory is short. */
struct rearview_gpu_trace *rearview_gpu_trace_new(struct rearview_gpu_context *context,
                                                  void *stream);
void rearview_gpu_trace_free(struct rearview_gpu_trace *trace);

/* Drops the events and deletes their buffers. */
void rearview_gpu_trace_reset(struct rearview_gpu_trace *trace);

/* Whether to append. A trace that holds an event stays on until it is flushed or reset, so that a
 * recorder that leaves parts no begin from its end. */
static inline bool rearview_gpu_is_on(const struct rearview_gpu_trace *trace)
{
    return __builtin_expect(__atomic_load_n(trace->on, __ATOMIC_RELAXED) != 0, 0);
}

/* Adds an event, on or not, and calls record_timestamp. Returns its payload for the caller to fill:
 * aligned to 8, and valid until the next call on this trace. NULL if the event was lost. */
#if __has_attribute(noplt)
__attribute__((noplt))
#endif
void *
rearview_gpu_append(struct rearview_gpu_trace *trace, void *stream,
                    const struct rearview_gpu_tracepoint *tracepoint, size_t payload_size);

/* Calls capture_data for the event that was just appended. `offset` counts from data_offset. */
void rearview_gpu_capture(struct rearview_gpu_trace *trace, void *stream, uint32_t offset,
                          struct rearview_gpu_address from, uint32_t size);

/* The place after the last event, valid until the trace is flushed or reset. The place before the
 * first is 0, so a trace is empty if this returns 0. */
uint64_t rearview_gpu_position(const struct rearview_gpu_trace *trace);

/* Adds to `stream` a command that copies `count` slots. */
typedef void rearview_gpu_copy_fn(void *driver, void *stream, void *from_buffer,
                                  uint32_t from_index, void *to_buffer, uint32_t to_index,
                                  uint32_t count);

/* Appends the events between two positions to another trace, with slots of their own, for a command
 * stream that is submitted again or called from another. `to` may have another context, whose
 * driver `copy` is then given. `from` is only read, so several threads may clone it at once. */
void rearview_gpu_clone(const struct rearview_gpu_trace *from, uint64_t begin, uint64_t end,
                        struct rearview_gpu_trace *to, void *stream, rearview_gpu_copy_fn *copy);

/* The events between two positions will not be read, shown or cloned. */
void rearview_gpu_disable(struct rearview_gpu_trace *trace, uint64_t begin, uint64_t end);

/* Submitting */

/* A zone on the calling thread, to put around the submission. Give the result to rearview_gpu_flush
 * and an arrow leads from the zone to the work. It is 0 while no recorder listens. */
uint64_t rearview_gpu_submit_begin(const char *name);
void rearview_gpu_submit_end(uint64_t flow);

/* Call delete_flush_data, once, after this batch, even if it is empty. When several batches share
 * their flush data, set this on the last. */
#define REARVIEW_GPU_DELETE_FLUSH_DATA 1u

/* Queues the trace's events on its context as one batch, and leaves the trace empty. `flow` is 0,
 * or leads an arrow to the batch's first slice. */
void rearview_gpu_flush(struct rearview_gpu_trace *trace, void *flush_data, uint64_t flow,
                        uint32_t flags);

/* Lets the worker read the batches flushed so far, within a few milliseconds. It never waits. */
void rearview_gpu_process(struct rearview_gpu_context *context, bool end_of_frame);

/* Frames count from 0. This gives the next batches another number, and ends the frame before. */
void rearview_gpu_set_frame(struct rearview_gpu_context *context, uint32_t frame);

/* Processes, and waits until the worker is done with all that was flushed. Not for callbacks. */
void rearview_gpu_finish(struct rearview_gpu_context *context);

/* Tells the recorder of work that the driver could not time. */
void rearview_gpu_lose(struct rearview_gpu_context *context, uint64_t count, const char *reason);

/* Clocks */

/* Maps a device's ticks onto CLOCK_MONOTONIC, through pairs that were read together. */
struct rearview_gpu_clock;

/* The nominal period, of a counter that wraps at 2^bits. NULL, with errno, if either is absurd. */
struct rearview_gpu_clock *rearview_gpu_clock_new(double ns_per_tick, uint32_t bits);
void rearview_gpu_clock_free(struct rearview_gpu_clock *clock);

/* Pairs may be any number of wraps apart. One that is not later than the last is ignored. */
void rearview_gpu_clock_add(struct rearview_gpu_clock *clock, uint64_t ticks, uint64_t time_ns);

/* Adds the tightest of several pairs, each from `read_ticks` between two reads of the CPU's clock.
 */
void rearview_gpu_clock_correlate(struct rearview_gpu_clock *clock,
                                  uint64_t (*read_ticks)(void *driver), void *driver);

/* Interpolates between the nearest pairs, and beyond them follows the measured rate. `near_ns` is a
 * time within half a wrap of the answer, such as that of the submission; 0 stands for the last
 * pair's. REARVIEW_GPU_LOST_TIMESTAMP if there is no pair. */
uint64_t rearview_gpu_clock_to_ns(struct rearview_gpu_clock *clock, uint64_t ticks,
                                  uint64_t near_ns);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
