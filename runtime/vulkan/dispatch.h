/* The functions that the layer replaces, and those of the next layer or the driver that it calls.
 * A function and its KHR alias are kept apart, because a device may have only one of them. */
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vk_layer.h>

/* What the oldest headers that we build with lack. Handles that cannot be dispatched have 64 bits.
 */
#ifndef VK_EXT_shader_object
typedef uint64_t VkShaderEXT;
typedef void (*PFN_vkCmdBindShadersEXT)(VkCommandBuffer, uint32_t, const VkShaderStageFlagBits *,
                                        const VkShaderEXT *);
#endif
#ifndef VK_KHR_pipeline_binary
#define VK_STRUCTURE_TYPE_PIPELINE_BINARY_INFO_KHR ((VkStructureType)1000483002)
typedef struct {
    VkStructureType sType;
    const void *pNext;
    uint32_t binaryCount;
    const uint64_t *pPipelineBinaries;
} VkPipelineBinaryInfoKHR;
#endif

/* Each file that replaces functions has a table of these, which ends with zeros. */
struct hook {
    const char *name;
    PFN_vkVoidFunction function;
};

/* These functions are seen in stacks, hence their names. The conditional has the compiler check the
 * function's type. */
#define HOOK(name) {"vk" #name, (PFN_vkVoidFunction)(1 ? rearview_vk##name : (PFN_vk##name)0)},

extern const struct hook instance_hooks[], device_hooks[], object_hooks[], command_buffer_hooks[],
    label_hooks[], pass_hooks[], work_hooks[], submit_hooks[], wait_hooks[];

/* clang-format off */
#define INSTANCE_FUNCTIONS(X) \
    X(DestroyInstance) X(EnumerateDeviceExtensionProperties) X(GetPhysicalDeviceMemoryProperties) \
    X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceQueueFamilyProperties) \
    X(GetPhysicalDeviceCalibrateableTimeDomainsEXT)

#define DEVICE_FUNCTIONS(X) \
    X(DestroyDevice) X(GetDeviceQueue) X(GetDeviceQueue2) X(GetCalibratedTimestampsEXT) \
    \
    X(CreateBuffer) X(DestroyBuffer) X(GetBufferMemoryRequirements) X(BindBufferMemory) \
    X(AllocateMemory) X(FreeMemory) X(MapMemory) X(CreateQueryPool) X(DestroyQueryPool) \
    X(CreateFence) X(DestroyFence) X(ResetFences) X(GetFenceStatus) \
    X(CmdWriteTimestamp) X(CmdResetQueryPool) X(CmdCopyQueryPoolResults) X(CmdPipelineBarrier) \
    \
    X(CreateImageView) X(DestroyImageView) \
    X(CreateRenderPass) X(CreateRenderPass2) X(CreateRenderPass2KHR) X(DestroyRenderPass) \
    X(CreateShaderModule) X(DestroyShaderModule) X(CreateComputePipelines) \
    X(CreateGraphicsPipelines) X(DestroyPipeline) X(DebugMarkerSetObjectNameEXT) \
    \
    X(CreateCommandPool) X(ResetCommandPool) X(DestroyCommandPool) X(AllocateCommandBuffers) \
    X(FreeCommandBuffers) X(BeginCommandBuffer) X(EndCommandBuffer) X(ResetCommandBuffer) \
    X(CmdExecuteCommands) X(CmdBindPipeline) X(CmdBindShadersEXT) \
    X(CmdDebugMarkerBeginEXT) X(CmdDebugMarkerEndEXT) X(CmdDebugMarkerInsertEXT) \
    \
    X(CmdBeginRenderPass) X(CmdBeginRenderPass2) X(CmdBeginRenderPass2KHR) \
    X(CmdNextSubpass) X(CmdNextSubpass2) X(CmdNextSubpass2KHR) \
    X(CmdEndRenderPass) X(CmdEndRenderPass2) X(CmdEndRenderPass2KHR) \
    X(CmdBeginRendering) X(CmdBeginRenderingKHR) X(CmdEndRendering) X(CmdEndRenderingKHR) \
    \
    X(CmdDispatch) X(CmdDispatchBase) X(CmdDispatchBaseKHR) X(CmdDispatchIndirect) \
    X(CmdTraceRaysKHR) X(CmdTraceRaysIndirectKHR) X(CmdBuildAccelerationStructuresKHR) \
    X(CmdCopyBuffer) X(CmdCopyBuffer2) X(CmdCopyBuffer2KHR) \
    X(CmdCopyImage) X(CmdCopyImage2) X(CmdCopyImage2KHR) \
    X(CmdCopyBufferToImage) X(CmdCopyBufferToImage2) X(CmdCopyBufferToImage2KHR) \
    X(CmdCopyImageToBuffer) X(CmdCopyImageToBuffer2) X(CmdCopyImageToBuffer2KHR) \
    X(CmdBlitImage) X(CmdBlitImage2) X(CmdBlitImage2KHR) \
    X(CmdResolveImage) X(CmdResolveImage2) X(CmdResolveImage2KHR) \
    X(CmdFillBuffer) X(CmdUpdateBuffer) X(CmdClearColorImage) X(CmdClearDepthStencilImage) \
    \
    X(QueueSubmit) X(QueueSubmit2) X(QueueSubmit2KHR) X(QueuePresentKHR) X(QueueWaitIdle) \
    X(DeviceWaitIdle) X(WaitForFences) X(WaitSemaphores) X(WaitSemaphoresKHR) \
    X(AcquireNextImageKHR) X(AcquireNextImage2KHR) X(CreateSwapchainKHR) X(DestroySwapchainKHR) \
    X(WaitForPresentKHR)

/* These take a device's objects but belong to an instance extension, so the loader and other layers
 * may offer them, and ask for them, through either GetProcAddr. */
#define DEBUG_UTILS_FUNCTIONS(X) \
    X(SetDebugUtilsObjectNameEXT) X(CmdBeginDebugUtilsLabelEXT) X(CmdEndDebugUtilsLabelEXT) \
    X(CmdInsertDebugUtilsLabelEXT) X(QueueBeginDebugUtilsLabelEXT) X(QueueEndDebugUtilsLabelEXT)
/* clang-format on */

#define DECLARE_FUNCTION(name) PFN_vk##name name;

struct instance_functions {
    PFN_vkGetInstanceProcAddr GetInstanceProcAddr;
    INSTANCE_FUNCTIONS(DECLARE_FUNCTION)
    DEBUG_UTILS_FUNCTIONS(DECLARE_FUNCTION)
};

struct device_functions {
    PFN_vkGetDeviceProcAddr GetDeviceProcAddr;
    DEVICE_FUNCTIONS(DECLARE_FUNCTION)
    DEBUG_UTILS_FUNCTIONS(DECLARE_FUNCTION)
};

/* The loader begins every dispatchable object with a pointer that it shares with its children. */
static inline uint64_t dispatch_key(const void *object)
{
    return *(const uintptr_t *)object;
}

/* The first structure of that type in a pNext chain, or NULL. */
static inline const void *find_in_chain(const void *chain, VkStructureType type)
{
    const VkBaseInStructure *link = chain;
    while (link && link->sType != type)
        link = link->pNext;
    return link;
}
