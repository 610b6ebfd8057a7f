/* A GPU trace context (rearview/gpu_trace.h): the driver's callbacks, the queue to its worker
 * thread, and that worker's state. */
#pragma once

#include "gpu/printer.h"
#include "gpu/queue.h"
#include "gpu/slices.h"

#define CACHE_LINE 64
#define GPU_DROPPED_REASON "GPU events for which there was no room"

struct rearview_gpu_context {
    struct rearview_gpu_callbacks callbacks;
    void *driver;
    const uint32_t *on; /* The flag that says whether an empty trace records. */
    uint32_t outputs;   /* Those that never change. */

    _Alignas(CACHE_LINE) struct gpu_queue queue;

    /* The worker's own. */
    _Alignas(CACHE_LINE) struct gpu_timed *timed;
    size_t timed_capacity;
    uint64_t previous_ns;
    uint32_t frame, batch_number;
    struct gpu_printer printer;
    struct gpu_slices slices;
};

extern const uint32_t gpu_always_on;
