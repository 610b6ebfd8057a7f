#include "gpu/queue.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#define NAP_NS 4000000
#define KEEP_SPARES_NS 1000000000
#define WAKE_MEMORY ((size_t)512 << 10)
#define SMALL_BATCH_BYTES 4096
#define MAX_SPARE_MEMORY ((size_t)16 << 20)

static void list_join(struct gpu_batch_list *list, struct gpu_batch_list more)
{
    if (!more.first)
        return;
    *(list->first ? &list->last->next : &list->first) = more.first;
    list->last = more.last;
    list->memory += more.memory;
}

static void list_add(struct gpu_batch_list *list, struct gpu_batch *batch)
{
    batch->next = NULL;
    list_join(list, (struct gpu_batch_list){batch, batch, gpu_batch_memory(batch)});
}

static struct gpu_batch *list_pop(struct gpu_batch_list *list)
{
    struct gpu_batch *batch = list->first;
    if (batch) {
        list->first = batch->next;
        list->memory -= gpu_batch_memory(batch);
        batch->next = NULL;
    }
    return batch;
}

static struct gpu_batch_list list_take(struct gpu_batch_list *list)
{
    struct gpu_batch_list taken = *list;
    *list = (struct gpu_batch_list){0};
    return taken;
}

/* It only changes under the lock, which spares the submitter an atomic addition. */
static void change_backlog(struct gpu_queue *queue, size_t change)
{
    size_t backlog = atomic_load_explicit(&queue->backlog, memory_order_relaxed);
    atomic_store_explicit(&queue->backlog, backlog + change, memory_order_release);
}

static void free_unlocked(struct gpu_queue *queue, struct gpu_batch *batches)
{
    if (!batches)
        return;
    pthread_mutex_unlock(&queue->lock);
    gpu_batches_free(batches);
    pthread_mutex_lock(&queue->lock);
}

static void keep_as_spare(struct gpu_queue *queue, bool is_large, struct gpu_batch_list batches)
{
    if (queue->spare[is_large].memory + batches.memory > MAX_SPARE_MEMORY) {
        free_unlocked(queue, batches.first);
        return;
    }
    /* In front, since they are still cached. */
    list_join(&batches, queue->spare[is_large]);
    queue->spare[is_large] = batches;
}

/* Called and returns with the lock. Memory goes back in portions, so that a long round does not
 * leave the submitter to allocate. */
static void work_through(struct gpu_queue *queue, struct gpu_batch_list work)
{
    while (work.first) {
        pthread_mutex_unlock(&queue->lock);
        struct gpu_batch_list done[2] = {0};
        uint64_t count = 0;
        for (; work.first && done[0].memory + done[1].memory < WAKE_MEMORY / 4; count++) {
            struct gpu_batch *batch = list_pop(&work);
            queue->consumer.take(queue->consumer.context, batch);
            list_add(&done[batch->capacity > SMALL_BATCH_BYTES], batch);
        }
        pthread_mutex_lock(&queue->lock);
        change_backlog(queue, -(done[0].memory + done[1].memory));
        queue->done_count += count;
        if (queue->waiters)
            pthread_cond_broadcast(&queue->made_progress);
        keep_as_spare(queue, false, done[0]);
        keep_as_spare(queue, true, done[1]);
    }
}

static struct gpu_batch *take_spares(struct gpu_queue *queue)
{
    struct gpu_batch_list all = list_take(&queue->spare[0]);
    list_join(&all, list_take(&queue->spare[1]));
    return all.first;
}

static void wait_as(struct gpu_queue *queue, enum gpu_worker_state state, long duration_ns)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_nsec += duration_ns;
    until.tv_sec += until.tv_nsec / 1000000000;
    until.tv_nsec %= 1000000000;
    queue->worker = state;
    pthread_cond_timedwait(&queue->has_work, &queue->lock, &until);
}

static bool has_work(const struct gpu_queue *queue)
{
    return queue->ready.first || queue->is_closing;
}

static void wait_for_work(struct gpu_queue *queue)
{
    if (queue->is_closing || queue->ready.memory >= WAKE_MEMORY ||
        (queue->waiters && queue->ready.first))
        return;
    wait_as(queue, GPU_WORKER_POLLS, NAP_NS);
    if (!has_work(queue))
        wait_as(queue, GPU_WORKER_SLEEPS, KEEP_SPARES_NS);
    if (!has_work(queue))
        free_unlocked(queue, take_spares(queue));
    while (!has_work(queue)) {
        queue->worker = GPU_WORKER_SLEEPS;
        pthread_cond_wait(&queue->has_work, &queue->lock);
    }
}

static void *run_worker(void *argument)
{
    struct gpu_queue *queue = argument;
    pthread_setname_np(pthread_self(), "rearview-gpu");
    /* Waking a batch thread does not take the CPU from the thread that woke it. */
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
    pthread_mutex_lock(&queue->lock);
    while (queue->ready.first || !queue->is_closing) {
        queue->worker = GPU_WORKER_BUSY;
        work_through(queue, list_take(&queue->ready));
        wait_for_work(queue);
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

/* The program's signals are not for the worker. */
static void start_worker(struct gpu_queue *queue)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&queue->thread, NULL, run_worker, queue) == 0)
        queue->worker = GPU_WORKER_BUSY;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* Returns whether to signal the worker, which is best done after unlocking. */
static bool hand_over(struct gpu_queue *queue, bool is_urgent)
{
    list_join(&queue->ready, list_take(&queue->flushed));
    if (!queue->ready.first || queue->worker == GPU_WORKER_BUSY)
        return false;
    if (queue->worker == GPU_WORKER_ABSENT) {
        start_worker(queue);
        return false;
    }
    if (queue->worker == GPU_WORKER_POLLS && !is_urgent && queue->ready.memory < WAKE_MEMORY)
        return false;
    queue->worker = GPU_WORKER_BUSY;
    return true;
}

static void add_flushed(struct gpu_queue *queue, struct gpu_batch *batch)
{
    batch->frame = queue->frame;
    batch->ends_frame = false;
    list_add(&queue->flushed, batch);
    change_backlog(queue, gpu_batch_memory(batch));
    queue->flushed_count++;
}

static void end_frame(struct gpu_queue *queue, uint32_t next_frame)
{
    if (queue->frame_has_batches) {
        if (!queue->flushed.first) {
            struct gpu_batch *empty = list_pop(&queue->spare[0]);
            if (empty || (empty = calloc(1, sizeof(*empty)))) {
                empty->deletes_flush_data = false;
                add_flushed(queue, empty);
            }
        }
        if (queue->flushed.first)
            queue->flushed.last->ends_frame = true;
    }
    queue->frame_has_batches = false;
    queue->frame = next_frame;
}

void gpu_queue_init(struct gpu_queue *queue, struct gpu_consumer consumer)
{
    *queue = (struct gpu_queue){.consumer = consumer};
    pthread_mutexattr_t spinning;
    pthread_mutexattr_init(&spinning);
    pthread_mutexattr_settype(&spinning, PTHREAD_MUTEX_ADAPTIVE_NP);
    pthread_mutex_init(&queue->lock, &spinning);
    pthread_mutexattr_destroy(&spinning);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&queue->has_work, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_cond_init(&queue->made_progress, NULL);
}

void gpu_queue_close(struct gpu_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    hand_over(queue, true);
    queue->is_closing = true;
    bool has_worker = queue->worker != GPU_WORKER_ABSENT;
    if (!has_worker)
        work_through(queue, list_take(&queue->ready));
    pthread_mutex_unlock(&queue->lock);
    if (has_worker) {
        pthread_cond_signal(&queue->has_work);
        pthread_join(queue->thread, NULL);
    }
    gpu_batches_free(take_spares(queue));
    pthread_cond_destroy(&queue->made_progress);
    pthread_cond_destroy(&queue->has_work);
    pthread_mutex_destroy(&queue->lock);
}

struct gpu_batch *gpu_queue_flush(struct gpu_queue *queue, struct gpu_batch *batch)
{
    pthread_mutex_lock(&queue->lock);
    queue->frame_has_batches |= batch->size > 0;
    add_flushed(queue, batch);
    struct gpu_batch_list *spares = &queue->spare[batch->size > SMALL_BATCH_BYTES];
    struct gpu_batch *spare = list_pop(spares);
    gpu_prefetch_to_write((uintptr_t)spares->first);
    pthread_mutex_unlock(&queue->lock);
    return spare;
}

void gpu_queue_process(struct gpu_queue *queue, bool end_of_frame)
{
    pthread_mutex_lock(&queue->lock);
    if (end_of_frame)
        end_frame(queue, queue->frame + 1);
    bool wakes = hand_over(queue, false);
    pthread_mutex_unlock(&queue->lock);
    if (wakes)
        pthread_cond_signal(&queue->has_work);
}

void gpu_queue_set_frame(struct gpu_queue *queue, uint32_t frame)
{
    pthread_mutex_lock(&queue->lock);
    if (frame != queue->frame)
        end_frame(queue, frame);
    pthread_mutex_unlock(&queue->lock);
}

void gpu_queue_finish(struct gpu_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    uint64_t count = queue->flushed_count;
    if (hand_over(queue, true))
        pthread_cond_signal(&queue->has_work);
    if (queue->worker == GPU_WORKER_ABSENT) {
        /* No thread is to be had, so the caller does the work. */
        queue->worker = GPU_WORKER_BUSY;
        while (queue->ready.first)
            work_through(queue, list_take(&queue->ready));
        queue->worker = GPU_WORKER_ABSENT;
    }
    queue->waiters++;
    while (queue->done_count < count)
        pthread_cond_wait(&queue->made_progress, &queue->lock);
    queue->waiters--;
    pthread_mutex_unlock(&queue->lock);
}
