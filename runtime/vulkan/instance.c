#include "instance.h"

#include <string.h>

#include "registry.h"

static struct table instances;

struct instance *instance_of(const void *object)
{
    return table_find(&instances, dispatch_key(object));
}

/* The loader's structures for instances and for devices begin alike. A layer writes to them. */
static void *find_loader_info(const void *chain, VkStructureType type, VkLayerFunction function)
{
    const VkLayerDeviceCreateInfo *info = find_in_chain(chain, type);
    while (info && info->function != function)
        info = find_in_chain(info->pNext, type);
    return (void *)info;
}

/* A copy of a list of names that has `name` in it. NULL if memory is short. */
static const char **with_name(const char *const *names, uint32_t *count, const char *name)
{
    const char **copy = calloc(*count + 1, sizeof *copy);
    if (!copy)
        return NULL;
    bool has_it = false;
    for (uint32_t i = 0; i < *count; i++) {
        copy[i] = names[i];
        has_it |= strcmp(names[i], name) == 0;
    }
    if (!has_it)
        copy[(*count)++] = name;
    return copy;
}

static VkResult rearview_vkCreateInstance(const VkInstanceCreateInfo *info,
                                          const VkAllocationCallbacks *allocator,
                                          VkInstance *handle)
{
    VkLayerInstanceCreateInfo *link = find_loader_info(
        info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO, VK_LAYER_LINK_INFO);
    if (!link)
        return VK_ERROR_INITIALIZATION_FAILED;
    PFN_vkGetInstanceProcAddr find = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;

    /* Calibrated timestamps depend on this extension, which the loader has for every driver. */
    VkInstanceCreateInfo ours = *info;
    const char **names = with_name(info->ppEnabledExtensionNames, &ours.enabledExtensionCount,
                                   VK_KHR_GET_PHYSICAL_DEVICE_PROPERTIES_2_EXTENSION_NAME);
    ours.ppEnabledExtensionNames = names;
    struct instance *instance = calloc(1, sizeof *instance);
    VkResult result = VK_ERROR_OUT_OF_HOST_MEMORY;
    if (names && instance)
        result = ((PFN_vkCreateInstance)find(NULL, "vkCreateInstance"))(&ours, allocator, handle);
    free(names);
    if (result != VK_SUCCESS) {
        free(instance);
        return result;
    }

    instance->handle = *handle;
    instance->next.GetInstanceProcAddr = find;
#define LOAD(name) instance->next.name = (PFN_vk##name)find(*handle, "vk" #name);
    /* Asked any later, the loader may answer with the top of the chain. */
    INSTANCE_FUNCTIONS(LOAD)
    DEBUG_UTILS_FUNCTIONS(LOAD)
    if (table_add(&instances, &instance->entry, dispatch_key(*handle)))
        return VK_SUCCESS;
    instance->next.DestroyInstance(*handle, allocator);
    free(instance);
    return VK_ERROR_OUT_OF_HOST_MEMORY;
}

static void rearview_vkDestroyInstance(VkInstance handle, const VkAllocationCallbacks *allocator)
{
    struct instance *instance = handle ? table_remove(&instances, dispatch_key(handle)) : NULL;
    if (!instance)
        return;
    registry_abandon(instance);
    instance->next.DestroyInstance(handle, allocator);
    free(instance);
}

static bool can_calibrate(const struct instance *instance, VkPhysicalDevice physical)
{
    uint32_t count = 0;
    instance->next.EnumerateDeviceExtensionProperties(physical, NULL, &count, NULL);
    VkExtensionProperties *all = calloc(count + 1, sizeof *all);
    bool found = false;
    if (all && instance->next.EnumerateDeviceExtensionProperties(physical, NULL, &count, all) >= 0)
        for (uint32_t i = 0; i < count; i++)
            found |= strcmp(all[i].extensionName, VK_EXT_CALIBRATED_TIMESTAMPS_EXTENSION_NAME) == 0;
    free(all);
    if (!found)
        return false;

    PFN_vkGetPhysicalDeviceCalibrateableTimeDomainsEXT list_domains =
        instance->next.GetPhysicalDeviceCalibrateableTimeDomainsEXT;
    VkTimeDomainEXT domains[16];
    count = COUNT_OF(domains);
    if (list_domains && list_domains(physical, &count, domains) >= 0)
        for (uint32_t i = 0; i < count; i++)
            if (domains[i] == VK_TIME_DOMAIN_DEVICE_EXT)
                return true;
    return false;
}

static VkResult rearview_vkCreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                                        const VkAllocationCallbacks *allocator, VkDevice *handle)
{
    VkStructureType type = VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO;
    VkLayerDeviceCreateInfo *link = find_loader_info(info->pNext, type, VK_LAYER_LINK_INFO);
    VkLayerDeviceCreateInfo *data = find_loader_info(info->pNext, type, VK_LOADER_DATA_CALLBACK);
    if (!link || !data)
        return VK_ERROR_INITIALIZATION_FAILED;
    const VkLayerDeviceLink *below = link->u.pLayerInfo;
    link->u.pLayerInfo = below->pNext;

    const struct instance *instance = instance_of(physical);
    VkDeviceCreateInfo ours = *info;
    const char **names = NULL;
    if (can_calibrate(instance, physical))
        names = with_name(info->ppEnabledExtensionNames, &ours.enabledExtensionCount,
                          VK_EXT_CALIBRATED_TIMESTAMPS_EXTENSION_NAME);
    ours.ppEnabledExtensionNames = names ?: info->ppEnabledExtensionNames;
    struct device_origin origin = {
        .instance = instance,
        .physical = physical,
        .info = info,
        .find = below->pfnNextGetDeviceProcAddr,
        .set_loader_data = data->u.pfnSetDeviceLoaderData,
        .can_calibrate = names != NULL,
    };
    PFN_vkCreateDevice create =
        (PFN_vkCreateDevice)below->pfnNextGetInstanceProcAddr(instance->handle, "vkCreateDevice");
    VkResult result = create(physical, &ours, allocator, handle);
    free(names);
    if (result != VK_SUCCESS || device_add(*handle, &origin))
        return result;
    ((PFN_vkDestroyDevice)origin.find(*handle, "vkDestroyDevice"))(*handle, allocator);
    return VK_ERROR_OUT_OF_HOST_MEMORY;
}

const struct hook instance_hooks[] = {
    HOOK(CreateInstance) HOOK(DestroyInstance) HOOK(CreateDevice){0},
};
