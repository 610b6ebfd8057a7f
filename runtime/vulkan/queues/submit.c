/* vkQueueSubmit and vkQueueSubmit2. The program's batches are copied, with the layer's command
 * buffers put among theirs. If anything is amiss, they go to the driver as they came. */
#include <string.h>

#include "commands/command_buffer.h"
#include "loss.h"
#include "queues/slices.h"
#include "registry.h"

struct call {
    VkQueue queue;
    uint32_t count;
    union {
        const void *batches;
        const VkSubmitInfo *first_kind;
        const VkSubmitInfo2 *second_kind;
    };
    PFN_vkQueueSubmit2 submit2; /* NULL for the first kind. */
    VkFence fence;
};

/* What may come before a VkDeviceGroupSubmitInfo, each at most once. */
struct chain_copy {
    VkTimelineSemaphoreSubmitInfo timeline;
    VkProtectedSubmitInfo protection;
    VkPerformanceQuerySubmitInfoKHR performance;
};

/* A VkDeviceGroupSubmitInfo counts the command buffers, and says nothing else where there is one
 * device. This takes it out of the chain, or fails. */
static bool drop_device_group(const void **chain, struct chain_copy *room)
{
    while (*chain && find_in_chain(*chain, VK_STRUCTURE_TYPE_DEVICE_GROUP_SUBMIT_INFO)) {
        const VkBaseInStructure *link = *chain;
        switch (link->sType) {
        case VK_STRUCTURE_TYPE_DEVICE_GROUP_SUBMIT_INFO:
            *chain = link->pNext;
            break;
        case VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO:
            *chain = memcpy(&room->timeline, link, sizeof room->timeline);
            chain = &room->timeline.pNext;
            break;
        case VK_STRUCTURE_TYPE_PROTECTED_SUBMIT_INFO:
            *chain = memcpy(&room->protection, link, sizeof room->protection);
            chain = &room->protection.pNext;
            break;
        case VK_STRUCTURE_TYPE_PERFORMANCE_QUERY_SUBMIT_INFO_KHR:
            *chain = memcpy(&room->performance, link, sizeof room->performance);
            chain = &room->performance.pNext;
            break;
        default:
            return false;
        }
    }
    return true;
}

static const char *batch_loss(const struct call *call, uint32_t batch)
{
    if (call->submit2)
        return call->second_kind[batch].flags & VK_SUBMIT_PROTECTED_BIT ? LOSS_PROTECTED : NULL;
    const void *chain = call->first_kind[batch].pNext;
    const VkProtectedSubmitInfo *protection =
        find_in_chain(chain, VK_STRUCTURE_TYPE_PROTECTED_SUBMIT_INFO);
    if (protection && protection->protectedSubmit)
        return LOSS_PROTECTED;
    struct chain_copy room;
    return drop_device_group(&chain, &room) ? NULL : LOSS_UNKNOWN_SUBMIT;
}

static void make_plan(struct queue *queue, const struct call *call)
{
    plan_clear(&queue->plan);
    for (uint32_t batch = 0; batch < call->count; batch++) {
        plan_begin_batch(&queue->plan, queue->family->loss ?: batch_loss(call, batch));
        uint32_t count = call->submit2 ? call->second_kind[batch].commandBufferInfoCount
                                       : call->first_kind[batch].commandBufferCount;
        for (uint32_t i = 0; i < count; i++) {
            VkCommandBuffer handle =
                call->submit2 ? call->second_kind[batch].pCommandBufferInfos[i].commandBuffer
                              : call->first_kind[batch].pCommandBuffers[i];
            struct command_buffer *buffer = command_buffer_find(queue->device, handle);
            plan_add_buffer(&queue->plan, buffer ? buffer->log : NULL);
        }
        plan_end_batch(&queue->plan);
    }
}

/* The copy of a batch, of either kind. */
struct wrapping {
    const VkCommandBuffer *ours; /* The next of the submission's. */
    union {
        VkCommandBuffer *handles;
        VkCommandBufferSubmitInfo *infos;
    };
};

static void put_ours(const struct call *call, struct wrapping *to)
{
    if (call->submit2)
        *to->infos++ = (VkCommandBufferSubmitInfo){
            .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_SUBMIT_INFO,
            .commandBuffer = *to->ours++,
        };
    else
        *to->handles++ = *to->ours++;
}

/* Returns how many buffers the batch now has. */
static uint32_t interleave(const struct call *call, const struct plan *plan, uint32_t index,
                           struct wrapping *to)
{
    const struct batch *batch = &plan->batches.items[index];
    uint32_t theirs = 0;
    for (uint32_t run = batch->first_run; run < batch->runs_end; run++) {
        put_ours(call, to);
        for (; theirs < plan->runs.items[run].buffers_end; theirs++)
            if (call->submit2)
                *to->infos++ = call->second_kind[index].pCommandBufferInfos[theirs];
            else
                *to->handles++ = call->first_kind[index].pCommandBuffers[theirs];
    }
    put_ours(call, to);
    return theirs + batch->runs_end - batch->first_run + 1;
}

/* Query commands run in the order of their submission, even across batches. */
static void put_reset_batch(const struct call *call, struct wrapping *to, void *place)
{
    if (call->submit2)
        *(VkSubmitInfo2 *)place = (VkSubmitInfo2){.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO_2,
                                                  .commandBufferInfoCount = 1,
                                                  .pCommandBufferInfos = to->infos};
    else
        *(VkSubmitInfo *)place = (VkSubmitInfo){.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                                .commandBufferCount = 1,
                                                .pCommandBuffers = to->handles};
    put_ours(call, to);
}

/* Points `call` at copies of its batches. Returns the memory that holds them, or NULL. */
static void *wrap(struct call *call, const struct plan *plan, const struct submission *submission)
{
    size_t buffer_count = submission->buffers.count;
    for (uint32_t i = 0; i < call->count; i++)
        buffer_count += plan->batches.items[i].buffer_count;
    size_t batch_size = call->submit2 ? sizeof(VkSubmitInfo2) : sizeof(VkSubmitInfo);
    size_t batches_size = (call->count + plan->reset_batch_count) * batch_size;
    size_t chains_size = call->count * sizeof(struct chain_copy);
    char *memory =
        malloc(batches_size + chains_size + buffer_count * sizeof(VkCommandBufferSubmitInfo));
    if (!memory)
        return NULL;
    VkSubmitInfo *first_kind = (void *)memory;
    VkSubmitInfo2 *second_kind = (void *)memory;
    struct chain_copy *chains = (void *)(memory + batches_size);
    struct wrapping to = {submission->buffers.items,
                          {(void *)(memory + batches_size + chains_size)}};
    uint32_t at = 0;
    for (uint32_t i = 0; i < call->count; i++, at++) {
        if (plan->batches.items[i].needs_reset_batch)
            put_reset_batch(call, &to, memory + at++ * batch_size);
        memcpy(memory + at * batch_size, (const char *)call->batches + i * batch_size, batch_size);
        if (!batch_is_wrapped(&plan->batches.items[i]))
            continue;
        if (call->submit2) {
            second_kind[at].pCommandBufferInfos = to.infos;
            second_kind[at].commandBufferInfoCount = interleave(call, plan, i, &to);
        } else {
            first_kind[at].pCommandBuffers = to.handles;
            first_kind[at].commandBufferCount = interleave(call, plan, i, &to);
            drop_device_group(&first_kind[at].pNext, &chains[i]);
        }
    }
    call->batches = memory;
    call->count = at;
    return memory;
}

static VkResult pass_on(const struct device *device, const struct call *call)
{
    return call->submit2
               ? call->submit2(call->queue, call->count, call->second_kind, call->fence)
               : device->next.QueueSubmit(call->queue, call->count, call->first_kind, call->fence);
}

static VkResult submit_planned(struct queue *queue, struct call call, uint64_t flow)
{
    const struct device *device = queue->device;
    const struct plan *plan = &queue->plan;
    bool has_trace = queue_prepare(queue) && !device->exit_deadline_ns;
    const char *loss = has_trace && rearview_gpu_is_on(queue->trace) ? NULL : LOSS_UNWANTED;
    bool is_needed =
        plan->reset_batch_count || (plan->result_count && (!loss || plan->needs_resets));
    struct submission *submission =
        is_needed ? submission_prepare(queue, plan->result_count ? loss : LOSS_UNWANTED) : NULL;
    void *copies = submission ? wrap(&call, plan, submission) : NULL;
    if (submission && !copies) {
        submission_cancel(queue, submission);
        submission = NULL;
    }
    /* The program may reset or destroy its fence at any time after it is signalled. */
    bool needs_own_submit = submission && call.fence;
    if (submission) {
        submission->submitted_ns = now_ns();
        call.fence = call.fence ?: submission->fence;
    }
    VkResult result = pass_on(device, &call);
    free(copies);
    if (result != VK_SUCCESS) {
        if (submission)
            submission_cancel(queue, submission);
        return result;
    }
    if (needs_own_submit &&
        device->next.QueueSubmit(call.queue, 0, NULL, submission->fence) != VK_SUCCESS) {
        device->next.QueueWaitIdle(call.queue);
        submission_cancel(queue, submission);
        submission = NULL;
    }
    if (submission)
        submission_sent(queue, submission);
    if (has_trace)
        slices_send(queue, submission, submission ? submission->loss : loss ?: LOSS_MEMORY, flow);
    return result;
}

static VkResult submit(struct device *device, const char *name, const struct call *call)
{
    uint64_t flow = rearview_gpu_submit_begin(name);
    struct queue *queue = queue_lock(device, call->queue);
    if (queue)
        make_plan(queue, call);
    bool is_planned = queue && !queue->plan.has_failed;
    if (queue && !is_planned && queue->context)
        rearview_gpu_lose(queue->context, call->count, LOSS_MEMORY);
    VkResult result = is_planned ? submit_planned(queue, *call, flow) : pass_on(device, call);
    if (queue)
        queue_unlock(queue);
    registry_watch_exit();
    rearview_gpu_submit_end(flow);
    return result;
}

static VkResult rearview_vkQueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *batches,
                                       VkFence fence)
{
    struct call call = {.queue = queue, .count = count, .first_kind = batches, .fence = fence};
    return submit(device_of(queue), "vkQueueSubmit", &call);
}

#define SUBMIT2(function)                                                              \
    static VkResult rearview_vk##function(VkQueue queue, uint32_t count,               \
                                          const VkSubmitInfo2 *batches, VkFence fence) \
    {                                                                                  \
        struct device *device = device_of(queue);                                      \
        struct call call = {queue, count, {batches}, device->next.function, fence};    \
        return submit(device, "vkQueueSubmit2", &call);                                \
    }
SUBMIT2(QueueSubmit2)
SUBMIT2(QueueSubmit2KHR)

const struct hook submit_hooks[] = {HOOK(QueueSubmit) HOOK(QueueSubmit2) HOOK(QueueSubmit2KHR){0}};
