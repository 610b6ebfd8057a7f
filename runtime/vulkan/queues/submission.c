#include "queues/submission.h"

#include "loss.h"

#define MAX_UNREAD 1024

static void append(struct submission_list *list, struct submission *submission)
{
    submission->next = NULL;
    *(list->count++ ? &list->last->next : &list->first) = submission;
    list->last = submission;
}

static struct submission *take_first(struct submission_list *list)
{
    struct submission *first = list->first;
    list->first = first->next;
    list->count--;
    return first;
}

void submission_cancel(struct queue *queue, struct submission *submission)
{
    while (submission->logs.count)
        command_log_release(submission->logs.items[--submission->logs.count]);
    queries_give_back(queue->device, submission->blocks);
    submission->blocks = NULL;
    submission->next = queue->spare;
    queue->spare = submission;
}

void submission_sent(struct queue *queue, struct submission *submission)
{
    if (!submission->loss)
        queue->results_head = submission->results_end;
    append(submission->loss ? &queue->untimed : &queue->timed, submission);
}

static bool is_over(const struct device *device, const struct submission *submission)
{
    if (!submission || (!submission->loss && !submission->is_read))
        return false;
    return submission->state == SUBMISSION_DONE ||
           device->next.GetFenceStatus(device->handle, submission->fence) == VK_SUCCESS;
}

static void reclaim(struct queue *queue)
{
    while (is_over(queue->device, queue->timed.first)) {
        queue->results_tail = queue->timed.first->results_end;
        submission_cancel(queue, take_first(&queue->timed));
    }
    while (is_over(queue->device, queue->untimed.first))
        submission_cancel(queue, take_first(&queue->untimed));
}

void submissions_free(struct queue *queue)
{
    while (queue->timed.count)
        submission_cancel(queue, take_first(&queue->timed));
    while (queue->untimed.count)
        submission_cancel(queue, take_first(&queue->untimed));
    for (struct submission *each = queue->spare, *next; each; each = next) {
        next = each->next;
        queue->device->next.DestroyFence(queue->device->handle, each->fence, NULL);
        free(each->buffers.items);
        free(each->logs.items);
        free(each);
    }
}

static struct submission *take_spare(struct queue *queue)
{
    const struct device *device = queue->device;
    struct submission *submission = queue->spare;
    if (submission) {
        if (device->next.ResetFences(device->handle, 1, &submission->fence) != VK_SUCCESS)
            return NULL;
        queue->spare = submission->next;
        return submission;
    }
    VkFenceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    submission = calloc(1, sizeof *submission);
    if (submission &&
        device->next.CreateFence(device->handle, &info, NULL, &submission->fence) == VK_SUCCESS)
        return submission;
    free(submission);
    return NULL;
}

/* A submission's results do not wrap around the ring's end. Returns why there is no room. */
static const char *reserve_results(const struct queue *queue, struct submission *submission)
{
    uint64_t start = queue->results_head, count = queue->plan.result_count;
    if (!queue->results || count > RESULTS_PER_QUEUE)
        return LOSS_MEMORY;
    if (start % RESULTS_PER_QUEUE + count > RESULTS_PER_QUEUE)
        start += RESULTS_PER_QUEUE - start % RESULTS_PER_QUEUE;
    bool is_full = queue->timed.count && start + count - queue->results_tail > RESULTS_PER_QUEUE;
    if (is_full || queue->timed.count == MAX_UNREAD)
        return LOSS_BACKLOG;
    submission->first_result = start % RESULTS_PER_QUEUE;
    submission->results_end = start + count;
    return NULL;
}

/* The recording of a submission's buffers. */
struct recorder {
    struct queue *queue;
    const struct device_functions *next;
    struct submission *submission;
    uint32_t buffers_used;
    VkCommandBuffer buffer;
};

static bool begin_buffer(struct recorder *recorder)
{
    const struct device *device = recorder->queue->device;
    struct submission *submission = recorder->submission;
    if (recorder->buffers_used == submission->buffers.count) {
        VkCommandBufferAllocateInfo info = {
            .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
            .commandPool = recorder->queue->pool,
            .commandBufferCount = 1,
        };
        VkCommandBuffer made;
        if (!list_reserve(&submission->buffers, 1) ||
            recorder->next->AllocateCommandBuffers(device->handle, &info, &made) != VK_SUCCESS ||
            device->set_loader_data(device->handle, made) != VK_SUCCESS)
            return false;
        submission->buffers.items[submission->buffers.count++] = made;
    }
    recorder->buffer = submission->buffers.items[recorder->buffers_used++];
    VkCommandBufferBeginInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
        .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT,
    };
    return recorder->next->BeginCommandBuffer(recorder->buffer, &info) == VK_SUCCESS;
}

static struct run run_before(const struct plan *plan, uint32_t run)
{
    return run ? plan->runs.items[run - 1] : (struct run){0};
}

static void reset_run(const struct recorder *recorder, uint32_t run)
{
    const struct plan *plan = &recorder->queue->plan;
    for (uint32_t i = run_before(plan, run).logs_end; i < plan->runs.items[run].logs_end; i++) {
        const struct command_log *log = plan->logs.items[i];
        for (const struct query_block *block = log->resets_itself ? NULL : log->blocks; block;
             block = block->next)
            recorder->next->CmdResetQueryPool(recorder->buffer, block->pool, block->first,
                                              block->used);
    }
}

/* It waits, so it must never be given a query that may stay unwritten, as a further view's may. */
static void copy(const struct recorder *recorder, struct query first, uint32_t count,
                 uint32_t result)
{
    VkDeviceSize size = sizeof *recorder->queue->results;
    recorder->next->CmdCopyQueryPoolResults(
        recorder->buffer, first.pool, first.index, count, recorder->queue->buffer,
        (recorder->submission->first_result + result) * size, size,
        VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
}

static void copy_run(const struct recorder *recorder, uint32_t run)
{
    const struct plan *plan = &recorder->queue->plan;
    /* Without this, NVIDIA's driver has copied timestamps that were yet to be written. */
    recorder->next->CmdPipelineBarrier(recorder->buffer, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                                       VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 0, NULL, 0, NULL, 0,
                                       NULL);
    struct query first = {0};
    uint32_t count = 0, result = 0;
    for (uint32_t i = run_before(plan, run).steps_end; i < plan->runs.items[run].steps_end; i++) {
        const struct step *step = &plan->steps.items[i];
        struct query query = step->mark->query;
        if (step->result == NO_RESULT)
            continue;
        if (count && (query.pool != first.pool || query.index != first.index + count)) {
            copy(recorder, first, count, result);
            count = 0;
        }
        if (!count++) {
            first = query;
            result = step->result;
        }
    }
    if (count)
        copy(recorder, first, count, result);
}

static void stamp(const struct recorder *recorder, struct query edges, uint32_t which)
{
    recorder->next->CmdWriteTimestamp(recorder->buffer, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                                      edges.pool, edges.index + which);
}

static void show_to_host(const struct recorder *recorder)
{
    VkMemoryBarrier barrier = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
        .srcAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT,
        .dstAccessMask = VK_ACCESS_HOST_READ_BIT,
    };
    recorder->next->CmdPipelineBarrier(recorder->buffer, VK_PIPELINE_STAGE_TRANSFER_BIT,
                                       VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &barrier, 0, NULL, 0,
                                       NULL);
}

/* One buffer before each run, and one after the last. */
static bool record_batch(struct recorder *recorder, const struct batch *batch)
{
    struct submission *submission = recorder->submission;
    bool is_timed = !submission->loss;
    struct query edges = {0};
    if (is_timed && !(edges = queries_take(recorder->queue->device, &submission->blocks, 2)).pool)
        return false;
    for (uint32_t run = batch->first_run; run <= batch->runs_end; run++) {
        bool is_first = run == batch->first_run, is_last = run == batch->runs_end;
        if (!begin_buffer(recorder))
            return false;
        if (is_timed && is_last && !batch->last_query.pool)
            stamp(recorder, edges, 1);
        if (is_timed && !is_first)
            copy_run(recorder, run - 1);
        if (!is_last)
            reset_run(recorder, run);
        if (is_timed && is_first) {
            recorder->next->CmdResetQueryPool(recorder->buffer, edges.pool, edges.index, 2);
            stamp(recorder, edges, 0);
        }
        if (is_timed && is_last) {
            struct query end = {edges.pool, edges.index + 1};
            copy(recorder, edges, 1, batch->begin_result);
            copy(recorder, batch->last_query.pool ? batch->last_query : end, 1, batch->end_result);
            show_to_host(recorder);
        }
        if (recorder->next->EndCommandBuffer(recorder->buffer) != VK_SUCCESS)
            return false;
    }
    return true;
}

static bool record_reset_batch(struct recorder *recorder, const struct batch *batch)
{
    if (!begin_buffer(recorder))
        return false;
    for (uint32_t run = batch->first_run; run < batch->runs_end; run++)
        reset_run(recorder, run);
    return recorder->next->EndCommandBuffer(recorder->buffer) == VK_SUCCESS;
}

struct submission *submission_prepare(struct queue *queue, const char *loss)
{
    const struct plan *plan = &queue->plan;
    reclaim(queue);
    struct submission *submission = queue->pool ? take_spare(queue) : NULL;
    if (!submission)
        return NULL;
    submission->loss = loss ?: reserve_results(queue, submission);
    submission->state = SUBMISSION_PENDING;
    submission->is_read = false;

    bool is_whole = list_reserve(&submission->logs, plan->logs.count);
    for (uint32_t i = 0; is_whole && i < plan->logs.count; i++)
        submission->logs.items[submission->logs.count++] = command_log_retain(plan->logs.items[i]);
    struct recorder recorder = {
        .queue = queue, .next = &queue->device->next, .submission = submission};
    for (uint32_t i = 0; is_whole && i < plan->batches.count; i++)
        if (batch_is_wrapped(&plan->batches.items[i]))
            is_whole = record_batch(&recorder, &plan->batches.items[i]);
        else if (plan->batches.items[i].needs_reset_batch)
            is_whole = record_reset_batch(&recorder, &plan->batches.items[i]);
    if (is_whole)
        return submission;
    /* The program's queries need their resets even when the layer has run out of its own. */
    bool was_timed = !submission->loss;
    submission_cancel(queue, submission);
    return was_timed ? submission_prepare(queue, LOSS_MEMORY) : NULL;
}
