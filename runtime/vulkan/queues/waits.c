/* Zones for the calls in which a thread waits for the GPU or the display, and the ends of frames.
 */
#include <rearview/trace.h>

#include "device.h"
#include "source/vulkan/zone_names.h"

#define SPREAD(...) __VA_ARGS__
#define WAIT(function, name, type, parameters, arguments)                 \
    static VkResult rearview_vk##function(type handle SPREAD parameters)  \
    {                                                                     \
        REARVIEW_ZONE(name);                                              \
        return device_of(handle)->next.function(handle SPREAD arguments); \
    }

/* clang-format off */
WAIT(QueueWaitIdle, ZONE_QUEUE_WAIT_IDLE, VkQueue, (), ())
WAIT(DeviceWaitIdle, ZONE_DEVICE_WAIT_IDLE, VkDevice, (), ())
WAIT(WaitForFences, ZONE_WAIT_FOR_FENCES, VkDevice,
     (, uint32_t count, const VkFence *fences, VkBool32 all, uint64_t timeout_ns),
     (, count, fences, all, timeout_ns))
WAIT(WaitSemaphores, ZONE_WAIT_SEMAPHORES, VkDevice,
     (, const VkSemaphoreWaitInfo *info, uint64_t timeout_ns), (, info, timeout_ns))
WAIT(WaitSemaphoresKHR, ZONE_WAIT_SEMAPHORES, VkDevice,
     (, const VkSemaphoreWaitInfo *info, uint64_t timeout_ns), (, info, timeout_ns))
WAIT(AcquireNextImageKHR, ZONE_ACQUIRE_IMAGE, VkDevice,
     (, VkSwapchainKHR swapchain, uint64_t timeout_ns, VkSemaphore semaphore, VkFence fence,
      uint32_t *image),
     (, swapchain, timeout_ns, semaphore, fence, image))
WAIT(AcquireNextImage2KHR, ZONE_ACQUIRE_IMAGE, VkDevice,
     (, const VkAcquireNextImageInfoKHR *info, uint32_t *image), (, info, image))
WAIT(WaitForPresentKHR, ZONE_WAIT_FOR_PRESENT, VkDevice,
     (, VkSwapchainKHR swapchain, uint64_t id, uint64_t timeout_ns), (, swapchain, id, timeout_ns))
/* clang-format on */

static VkResult present(const struct device *device, VkQueue queue, const VkPresentInfoKHR *info)
{
    REARVIEW_ZONE(ZONE_PRESENT);
    return device->next.QueuePresentKHR(queue, info);
}

static VkResult rearview_vkQueuePresentKHR(VkQueue queue, const VkPresentInfoKHR *info)
{
    struct device *device = device_of(queue);
    VkResult result = present(device, queue, info);
    device->frame++;
    rearview_frame_end(FRAME_SERIES);
    return result;
}

static VkResult rearview_vkCreateSwapchainKHR(VkDevice handle, const VkSwapchainCreateInfoKHR *info,
                                              const VkAllocationCallbacks *allocator,
                                              VkSwapchainKHR *made)
{
    struct device *device = device_of(handle);
    VkResult result = device->next.CreateSwapchainKHR(handle, info, allocator, made);
    device->swapchain_count += result == VK_SUCCESS;
    return result;
}

/* What follows the last window is not a slow frame. */
static void rearview_vkDestroySwapchainKHR(VkDevice handle, VkSwapchainKHR swapchain,
                                           const VkAllocationCallbacks *allocator)
{
    struct device *device = device_of(handle);
    if (swapchain && --device->swapchain_count <= 0)
        rearview_frames_stop(FRAME_SERIES);
    device->next.DestroySwapchainKHR(handle, swapchain, allocator);
}

/* clang-format off */
const struct hook wait_hooks[] = {
    HOOK(QueueWaitIdle) HOOK(DeviceWaitIdle) HOOK(WaitForFences) HOOK(WaitSemaphores)
    HOOK(WaitSemaphoresKHR) HOOK(AcquireNextImageKHR) HOOK(AcquireNextImage2KHR)
    HOOK(QueuePresentKHR) HOOK(CreateSwapchainKHR) HOOK(DestroySwapchainKHR)
    HOOK(WaitForPresentKHR) {0},
};
/* clang-format on */
