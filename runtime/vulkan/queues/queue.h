/* A VkQueue: a track on the timeline, with a command pool and a ring of results of the layer's own.
 * Those are made at its first submission. */
#pragma once

#include <rearview/gpu_trace.h>

#include "queues/label_stack.h"
#include "queues/plan.h"

#define RESULTS_PER_QUEUE (1u << 17)

struct submission_list {
    struct submission *first, *last;
    uint32_t count;
};

struct queue {
    pthread_mutex_t lock;
    struct device *device;
    VkQueue handle;
    const struct family *family;
    uint32_t family_index, index;
    char name[96]; /* From the program, or "". */

    struct rearview_gpu_context *context;
    struct rearview_gpu_trace *trace;
    uint32_t frame; /* What the context was last told. */
    struct label_stack queue_labels, buffer_labels;
    struct plan plan;

    VkCommandPool pool;
    struct submission_list timed, untimed; /* Those in flight, oldest first. */
    struct submission *spare;

    VkBuffer buffer;
    VkDeviceMemory memory;
    const uint64_t *results;             /* The buffer, mapped; NULL if it could not be made. */
    uint64_t results_head, results_tail; /* They only grow. */

    /* The worker's. */
    struct rearview_gpu_clock *clock;
    uint64_t started_ns, correlated_ns, last_ns;
    int64_t shift_ns;
};

/* NULL if memory is short. */
struct queue *queue_new(struct device *device, const VkDeviceQueueCreateInfo *info, uint32_t index);

/* The GPU must be idle. */
void queue_free(struct queue *queue);

/* NULL if the handle is not known. */
struct queue *queue_lock(struct device *device, VkQueue handle);
void queue_unlock(struct queue *queue);

/* Makes what a submission needs, and says whether that includes a trace. */
bool queue_prepare(struct queue *queue);

/* Waits until the worker has read all that was submitted. */
void queue_finish(struct queue *queue);
