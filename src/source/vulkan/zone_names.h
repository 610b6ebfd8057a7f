/* The zones that the Vulkan layer puts around calls that wait. Files hold only a zone's name, so
 * readers know these by it, and the names must never change. The layer includes this header too. */
#pragma once

#define ZONE_WAIT_FOR_FENCES "vkWaitForFences"
#define ZONE_WAIT_SEMAPHORES "vkWaitSemaphores"
#define ZONE_QUEUE_WAIT_IDLE "vkQueueWaitIdle"
#define ZONE_DEVICE_WAIT_IDLE "vkDeviceWaitIdle"
#define ZONE_ACQUIRE_IMAGE "vkAcquireNextImageKHR"
#define ZONE_PRESENT "vkQueuePresentKHR"
#define ZONE_WAIT_FOR_PRESENT "vkWaitForPresentKHR"

#define ZONES_THAT_WAIT_FOR_GPU \
    ZONE_WAIT_FOR_FENCES, ZONE_WAIT_SEMAPHORES, ZONE_QUEUE_WAIT_IDLE, ZONE_DEVICE_WAIT_IDLE
#define ZONES_THAT_WAIT_FOR_DISPLAY ZONE_ACQUIRE_IMAGE, ZONE_PRESENT, ZONE_WAIT_FOR_PRESENT
