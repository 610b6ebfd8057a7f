#include "queues/queue.h"

#include <stdio.h>

#include "queues/readback.h"
#include "queues/submission.h"

struct queue *queue_new(struct device *device, const VkDeviceQueueCreateInfo *info, uint32_t index)
{
    struct queue *queue = calloc(1, sizeof *queue);
    if (!queue)
        return NULL;
    queue->device = device;
    queue->family_index = info->queueFamilyIndex;
    queue->family = device_family(device, info->queueFamilyIndex);
    queue->index = index;
    VkDeviceQueueInfo2 flagged = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_INFO_2,
        .flags = info->flags,
        .queueFamilyIndex = info->queueFamilyIndex,
        .queueIndex = index,
    };
    if (info->flags)
        device->next.GetDeviceQueue2(device->handle, &flagged, &queue->handle);
    else
        device->next.GetDeviceQueue(device->handle, info->queueFamilyIndex, index, &queue->handle);
    if (queue->handle)
        device->set_loader_data(device->handle, queue->handle);
    return queue;
}

void queue_free(struct queue *queue)
{
    const struct device *device = queue->device;
    if (queue->trace)
        rearview_gpu_trace_free(queue->trace);
    if (queue->context)
        rearview_gpu_context_free(queue->context);
    if (queue->clock)
        rearview_gpu_clock_free(queue->clock);
    submissions_free(queue);
    device->next.DestroyCommandPool(device->handle, queue->pool, NULL);
    device->next.DestroyBuffer(device->handle, queue->buffer, NULL);
    device->next.FreeMemory(device->handle, queue->memory, NULL);
    plan_free(&queue->plan);
    free(queue);
}

struct queue *queue_lock(struct device *device, VkQueue handle)
{
    for (uint32_t i = 0; i < device->queues.count; i++) {
        struct queue *queue = device->queues.items[i];
        if (queue->handle == handle) {
            pthread_mutex_lock(&queue->lock);
            return queue;
        }
    }
    return NULL;
}

void queue_unlock(struct queue *queue)
{
    pthread_mutex_unlock(&queue->lock);
}

/* Every buffer can have memory that is visible and coherent. Cached memory is quicker to read. */
static uint32_t choose_memory(const struct device *device, uint32_t allowed)
{
    VkMemoryPropertyFlags needed =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    VkMemoryPropertyFlags wishes[] = {needed | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, needed};
    for (size_t wish = 0; wish < COUNT_OF(wishes); wish++)
        for (uint32_t i = 0; i < device->memory.memoryTypeCount; i++) {
            VkMemoryPropertyFlags flags = device->memory.memoryTypes[i].propertyFlags;
            if (allowed >> i & 1 && (flags & wishes[wish]) == wishes[wish] &&
                !(flags & VK_MEMORY_PROPERTY_DEVICE_COHERENT_BIT_AMD))
                return i;
        }
    return UINT32_MAX;
}

static void make_results(struct queue *queue)
{
    const struct device_functions *next = &queue->device->next;
    VkDevice device = queue->device->handle;
    VkBufferCreateInfo buffer_info = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = RESULTS_PER_QUEUE * sizeof *queue->results,
        .usage = VK_BUFFER_USAGE_TRANSFER_DST_BIT,
    };
    VkBuffer buffer;
    if (next->CreateBuffer(device, &buffer_info, NULL, &buffer) != VK_SUCCESS)
        return;
    queue->buffer = buffer;
    VkMemoryRequirements needs;
    next->GetBufferMemoryRequirements(device, buffer, &needs);
    VkMemoryAllocateInfo memory_info = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
        .allocationSize = needs.size,
        .memoryTypeIndex = choose_memory(queue->device, needs.memoryTypeBits),
    };
    VkDeviceMemory memory;
    if (memory_info.memoryTypeIndex == UINT32_MAX ||
        next->AllocateMemory(device, &memory_info, NULL, &memory) != VK_SUCCESS)
        return;
    queue->memory = memory;
    void *mapped;
    if (next->BindBufferMemory(device, buffer, memory, 0) == VK_SUCCESS &&
        next->MapMemory(device, memory, 0, VK_WHOLE_SIZE, 0, &mapped) == VK_SUCCESS)
        queue->results = mapped;
}

static void make_pool(struct queue *queue)
{
    VkCommandPoolCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
        .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
        .queueFamilyIndex = queue->family_index,
    };
    VkCommandPool pool;
    if (queue->device->next.CreateCommandPool(queue->device->handle, &info, NULL, &pool) !=
        VK_SUCCESS)
        return;
    queue->pool = pool;
    if (readback_start(queue))
        make_results(queue);
}

static void make_context(struct queue *queue)
{
    VkQueueFlags flags = queue->family->flags;
    const char *kind = flags & VK_QUEUE_GRAPHICS_BIT  ? "graphics"
                       : flags & VK_QUEUE_COMPUTE_BIT ? "compute"
                                                      : "transfer";
    char name[VK_MAX_PHYSICAL_DEVICE_NAME_SIZE + sizeof queue->name + 64];
    snprintf(name, sizeof name, "%s%s%s queue %u.%u, %s", queue->name, *queue->name ? ": " : "",
             kind, queue->family_index, queue->index, queue->device->name);
    queue->context = rearview_gpu_context_new(name, &readback_callbacks, queue, 0);
}

bool queue_prepare(struct queue *queue)
{
    if (!queue->pool && !queue->family->loss)
        make_pool(queue);
    if (!queue->context)
        make_context(queue);
    if (queue->context && !queue->trace)
        queue->trace = rearview_gpu_trace_new(queue->context, NULL);
    return queue->trace;
}

void queue_finish(struct queue *queue)
{
    /* A thread that holds the lock may be held up in the driver for good. */
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    if (pthread_mutex_timedlock(&queue->lock, &deadline) != 0)
        return;
    if (queue->context)
        rearview_gpu_finish(queue->context);
    queue_unlock(queue);
}
