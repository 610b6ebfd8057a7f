/* A VkDevice: the next layer's functions, and all that this layer keeps for it. */
#pragma once

#include <stdatomic.h>
#include <time.h>

#include "commands/other_commands.h"
#include "dispatch.h"
#include "list.h"
#include "queries.h"
#include "table.h"

#define MAX_FAMILIES 32

/* A series of its own, so that a program that marks its frames does not have them cut in two. */
#define FRAME_SERIES "present"

struct family {
    VkQueueFlags flags;
    uint32_t timestamp_bits;
    uint32_t queue_count; /* Of those that the program asked for. */
    const char *loss;     /* Why its work cannot be timed, or NULL. */
};

enum object_kind { OBJECT_VIEW, OBJECT_PASS, OBJECT_SHADER, OBJECT_PIPELINE, OBJECT_KIND_END };

struct device {
    const struct instance *instance;
    VkDevice handle;
    struct device_functions next;
    _Atomic PFN_vkVoidFunction other_commands[MAX_OTHER_COMMANDS]; /* The next layer's too. */
    PFN_vkSetDeviceLoaderData
        set_loader_data; /* For each dispatchable object that the layer gets itself. */
    pid_t pid;

    char name[VK_MAX_PHYSICAL_DEVICE_NAME_SIZE];
    float ns_per_tick;
    bool can_calibrate;
    VkPhysicalDeviceMemoryProperties memory;
    struct family families[MAX_FAMILIES];

    LIST(struct queue *) queues; /* It never changes. */
    struct queries queries;
    struct table pools, command_buffers, objects[OBJECT_KIND_END];
    pthread_mutex_t names_lock;

    atomic_uint frame, binary_pipeline_count;
    atomic_int swapchain_count;
    /* Zero until the driver is to go. Then nothing new is timed, and nothing awaited past it. */
    _Atomic uint64_t exit_deadline_ns;
};

struct device_origin {
    const struct instance *instance;
    VkPhysicalDevice physical;
    const VkDeviceCreateInfo *info;
    PFN_vkGetDeviceProcAddr find;
    PFN_vkSetDeviceLoaderData set_loader_data;
    bool can_calibrate;
};

/* False if memory is short. */
bool device_add(VkDevice handle, const struct device_origin *origin);

/* From a device, or one of its queues or command buffers. */
struct device *device_of(const void *object);

const struct family *device_family(const struct device *device, uint32_t index);

static inline uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}
