/* The layer's one exported function, and the look-up of all the others.
 *
 * While a program records a command buffer, the layer adds timestamps around the work and writes
 * down what each one means (command_log.h). At each submission it puts command buffers of its own
 * around the program's, which reset those timestamps and copy them out (plan.h, submission.h), and
 * hands the slices to librearview (slices.h), whose worker reads the copies (readback.h). */
#include <string.h>

#include "device.h"
#include "instance.h"

static PFN_vkVoidFunction find_in(const struct hook *hooks, const char *name)
{
    while (hooks->name && strcmp(hooks->name, name) != 0)
        hooks++;
    return hooks->function;
}

/* A function that the device lacks stays missing. */
static PFN_vkVoidFunction replace(const char *name, PFN_vkVoidFunction next)
{
    static const struct hook *const tables[] = {
        device_hooks, object_hooks, command_buffer_hooks, label_hooks,
        pass_hooks,   work_hooks,   submit_hooks,         wait_hooks,
    };
    for (size_t i = 0; next && i < COUNT_OF(tables); i++) {
        PFN_vkVoidFunction ours = find_in(tables[i], name);
        if (ours)
            return ours;
    }
    return next;
}

static PFN_vkVoidFunction get_device_proc_addr(VkDevice handle, const char *name)
{
    if (strcmp(name, "vkGetDeviceProcAddr") == 0)
        return (PFN_vkVoidFunction)get_device_proc_addr;
    struct device *device = device_of(handle);
    PFN_vkVoidFunction next = device->next.GetDeviceProcAddr(handle, name);
    PFN_vkVoidFunction ours = replace(name, next);
    return ours != next ? ours : other_commands_wrap(device, name, next);
}

static PFN_vkVoidFunction get_instance_proc_addr(VkInstance handle, const char *name)
{
    if (strcmp(name, "vkGetInstanceProcAddr") == 0)
        return (PFN_vkVoidFunction)get_instance_proc_addr;
    if (strcmp(name, "vkGetDeviceProcAddr") == 0)
        return (PFN_vkVoidFunction)get_device_proc_addr;
    PFN_vkVoidFunction ours = find_in(instance_hooks, name);
    const struct instance *instance = !ours && handle ? instance_of(handle) : NULL;
    return instance ? replace(name, instance->next.GetInstanceProcAddr(handle, name)) : ours;
}

__attribute__((visibility("default"))) VkResult
vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface *pVersionStruct)
{
    if (pVersionStruct->loaderLayerInterfaceVersion < 2)
        return VK_ERROR_INITIALIZATION_FAILED;
    pVersionStruct->loaderLayerInterfaceVersion = 2;
    pVersionStruct->pfnGetInstanceProcAddr = get_instance_proc_addr;
    pVersionStruct->pfnGetDeviceProcAddr = get_device_proc_addr;
    pVersionStruct->pfnGetPhysicalDeviceProcAddr = NULL;
    return VK_SUCCESS;
}
