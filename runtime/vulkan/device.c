#include "device.h"

#include <string.h>
#include <unistd.h>

#include "commands/command_buffer.h"
#include "instance.h"
#include "loss.h"
#include "queues/queue.h"
#include "registry.h"
#include "trace/channel_client.h"

const struct family *device_family(const struct device *device, uint32_t index)
{
    static const struct family unknown = {.loss = LOSS_NO_TIMESTAMPS};
    return index < MAX_FAMILIES ? &device->families[index] : &unknown;
}

static void notify_recorder(uint8_t is_calibrated)
{
    struct channel_address address;
    channel_address_from_environment(&address);
    int connection = channel_send(&address, CHANNEL_VULKAN_DEVICE, &is_calibrated, 1, -1);
    if (connection >= 0)
        close(connection);
}

static void load_functions(struct device *device, const struct device_origin *origin)
{
    const struct instance *instance = origin->instance;
    device->next.GetDeviceProcAddr = origin->find;
#define LOAD(name) device->next.name = (PFN_vk##name)origin->find(device->handle, "vk" #name);
#define FALL_BACK(name) device->next.name = device->next.name ?: instance->next.name;
    DEVICE_FUNCTIONS(LOAD)
    DEBUG_UTILS_FUNCTIONS(LOAD)
    DEBUG_UTILS_FUNCTIONS(FALL_BACK)
}

static void describe(struct device *device, const struct device_origin *origin)
{
    const struct instance_functions *next = &origin->instance->next;
    VkPhysicalDeviceProperties properties;
    next->GetPhysicalDeviceProperties(origin->physical, &properties);
    next->GetPhysicalDeviceMemoryProperties(origin->physical, &device->memory);
    memcpy(device->name, properties.deviceName, sizeof device->name - 1);
    device->ns_per_tick = properties.limits.timestampPeriod;
    device->can_calibrate = origin->can_calibrate && device->next.GetCalibratedTimestampsEXT;

    const VkDeviceGroupDeviceCreateInfo *group =
        find_in_chain(origin->info->pNext, VK_STRUCTURE_TYPE_DEVICE_GROUP_DEVICE_CREATE_INFO);
    VkQueueFamilyProperties families[MAX_FAMILIES];
    uint32_t count = 0;
    next->GetPhysicalDeviceQueueFamilyProperties(origin->physical, &count, NULL);
    count = count < MAX_FAMILIES ? count : MAX_FAMILIES;
    next->GetPhysicalDeviceQueueFamilyProperties(origin->physical, &count, families);
    for (uint32_t i = 0; i < count; i++) {
        struct family *family = &device->families[i];
        family->flags = families[i].queueFlags;
        family->timestamp_bits = families[i].timestampValidBits;
        if (!family->timestamp_bits || !(device->ns_per_tick > 0))
            family->loss = LOSS_NO_TIMESTAMPS;
        else if (!(family->flags & (VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT)))
            family->loss = LOSS_TRANSFER_QUEUE; /* It cannot reset or copy queries. */
        else if (group && group->physicalDeviceCount > 1)
            family->loss = LOSS_DEVICE_GROUP;
    }
}

static bool add_queues(struct device *device, const VkDeviceQueueCreateInfo *info)
{
    if (info->queueFamilyIndex < MAX_FAMILIES)
        device->families[info->queueFamilyIndex].queue_count += info->queueCount;
    if (!list_reserve(&device->queues, info->queueCount))
        return false;
    for (uint32_t i = 0; i < info->queueCount; i++) {
        struct queue *queue = queue_new(device, info, i);
        if (!queue)
            return false;
        device->queues.items[device->queues.count++] = queue;
    }
    return true;
}

static void free_device(struct device *device)
{
    for (uint32_t i = 0; i < device->queues.count; i++)
        queue_free(device->queues.items[i]);
    free(device->queues.items);
    command_buffers_free(device);
    for (int kind = 0; kind < OBJECT_KIND_END; kind++)
        table_free(&device->objects[kind], free);
    queries_free(device);
    free(device);
}

bool device_add(VkDevice handle, const struct device_origin *origin)
{
    struct device *device = calloc(1, sizeof *device);
    if (!device)
        return false;
    device->instance = origin->instance;
    device->handle = handle;
    device->set_loader_data = origin->set_loader_data;
    device->pid = getpid();
    load_functions(device, origin);
    describe(device, origin);
    bool is_whole = true;
    for (uint32_t i = 0; is_whole && i < origin->info->queueCreateInfoCount; i++)
        is_whole = add_queues(device, &origin->info->pQueueCreateInfos[i]);
    if (!is_whole || !registry_add(device)) {
        free_device(device);
        return false;
    }
    notify_recorder(device->can_calibrate);
    return true;
}

static void rearview_vkDestroyDevice(VkDevice handle, const VkAllocationCallbacks *allocator)
{
    struct device *device = handle ? device_of(handle) : NULL;
    if (!device)
        return;
    registry_remove(device);
    /* The program has waited for its own fences, but not for the layer's. */
    device->next.DeviceWaitIdle(handle);
    PFN_vkDestroyDevice destroy = device->next.DestroyDevice;
    free_device(device);
    destroy(handle, allocator);
}

const struct hook device_hooks[] = {HOOK(DestroyDevice){0}};
