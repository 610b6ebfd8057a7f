/* Carries batches from the threads that submit to a worker thread, and their memory back.
 *
 * Waking the worker costs the submitter a system call, as much as hundreds of events do. So after
 * each round the worker sleeps briefly and then polls. It needs a wake only when it has found
 * nothing and gone to sleep for good, or when much has piled up. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "gpu/batch.h"

/* What the worker does. It is not called with the queue locked. */
struct gpu_consumer {
    void (*take)(void *context, struct gpu_batch *batch); /* Must leave the batch cleared. */
    void *context;
};

struct gpu_batch_list {
    struct gpu_batch *first, *last;
    size_t memory;
};

enum gpu_worker_state { GPU_WORKER_ABSENT, GPU_WORKER_BUSY, GPU_WORKER_POLLS, GPU_WORKER_SLEEPS };

struct gpu_queue {
    pthread_mutex_t lock;
    struct gpu_batch_list flushed, ready;
    struct gpu_batch_list spare[2]; /* Small and large: a trace gets back what it has needed. */
    uint64_t flushed_count, done_count;
    uint32_t frame;
    bool frame_has_batches, is_closing;
    enum gpu_worker_state worker;
    uint32_t waiters;
    atomic_size_t backlog; /* The memory of batches that are flushed and not done. */
    pthread_cond_t has_work, made_progress;
    pthread_t thread;
    struct gpu_consumer consumer;
};

void gpu_queue_init(struct gpu_queue *queue, struct gpu_consumer consumer);

/* Waits for the worker to finish first. */
void gpu_queue_close(struct gpu_queue *queue);

/* Takes the batch, and returns a cleared one, or NULL if it has none to spare. */
struct gpu_batch *gpu_queue_flush(struct gpu_queue *queue, struct gpu_batch *batch);

void gpu_queue_process(struct gpu_queue *queue, bool end_of_frame);
void gpu_queue_set_frame(struct gpu_queue *queue, uint32_t frame);
void gpu_queue_finish(struct gpu_queue *queue);

/* Whether the worker is done with all that was flushed. */
static inline bool gpu_queue_is_empty(struct gpu_queue *queue)
{
    return atomic_load_explicit(&queue->backlog, memory_order_acquire) == 0;
}

/* A GPU that hangs, or an output that blocks, must not use up the program's memory. */
static inline bool gpu_queue_is_full(struct gpu_queue *queue)
{
    return atomic_load_explicit(&queue->backlog, memory_order_relaxed) > (size_t)256 << 20;
}
