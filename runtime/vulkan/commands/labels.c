/* Debug labels, from VK_EXT_debug_utils and the older VK_EXT_debug_marker. */
#include "commands/command_buffer.h"
#include "queues/queue.h"

static void mark(struct device *device, VkCommandBuffer handle, enum mark_kind kind,
                 const char *name)
{
    command_buffer_mark(command_buffer_find(device, handle), (struct mark){.kind = kind}, name);
}

#define NAMED(function, kind, type, member)                                     \
    static void rearview_vk##function(VkCommandBuffer handle, const type *info) \
    {                                                                           \
        struct device *device = device_of(handle);                              \
        device->next.function(handle, info);                                    \
        mark(device, handle, kind, info ? info->member : NULL);                 \
    }
NAMED(CmdBeginDebugUtilsLabelEXT, MARK_LABEL_BEGIN, VkDebugUtilsLabelEXT, pLabelName)
NAMED(CmdInsertDebugUtilsLabelEXT, MARK_LABEL_INSERT, VkDebugUtilsLabelEXT, pLabelName)
NAMED(CmdDebugMarkerBeginEXT, MARK_LABEL_BEGIN, VkDebugMarkerMarkerInfoEXT, pMarkerName)
NAMED(CmdDebugMarkerInsertEXT, MARK_LABEL_INSERT, VkDebugMarkerMarkerInfoEXT, pMarkerName)

#define END(function)                                         \
    static void rearview_vk##function(VkCommandBuffer handle) \
    {                                                         \
        struct device *device = device_of(handle);            \
        mark(device, handle, MARK_LABEL_END, NULL);           \
        device->next.function(handle);                        \
    }
END(CmdEndDebugUtilsLabelEXT)
END(CmdDebugMarkerEndEXT)

static void rearview_vkQueueBeginDebugUtilsLabelEXT(VkQueue handle,
                                                    const VkDebugUtilsLabelEXT *info)
{
    struct device *device = device_of(handle);
    struct queue *queue = queue_lock(device, handle);
    if (queue) {
        label_stack_push(&queue->queue_labels, info ? info->pLabelName : NULL);
        queue_unlock(queue);
    }
    device->next.QueueBeginDebugUtilsLabelEXT(handle, info);
}

static void rearview_vkQueueEndDebugUtilsLabelEXT(VkQueue handle)
{
    struct device *device = device_of(handle);
    struct queue *queue = queue_lock(device, handle);
    if (queue) {
        label_stack_pop(&queue->queue_labels);
        queue_unlock(queue);
    }
    device->next.QueueEndDebugUtilsLabelEXT(handle);
}

/* clang-format off */
const struct hook label_hooks[] = {
    HOOK(CmdBeginDebugUtilsLabelEXT) HOOK(CmdEndDebugUtilsLabelEXT)
    HOOK(CmdInsertDebugUtilsLabelEXT) HOOK(CmdDebugMarkerBeginEXT) HOOK(CmdDebugMarkerEndEXT)
    HOOK(CmdDebugMarkerInsertEXT) HOOK(QueueBeginDebugUtilsLabelEXT)
    HOOK(QueueEndDebugUtilsLabelEXT) {0},
};
/* clang-format on */
