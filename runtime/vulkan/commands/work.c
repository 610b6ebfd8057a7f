/* Dispatches and transfers: single commands, each between two timestamps. */
#include "commands/objects.h"

static void begin(struct command_buffer *buffer, enum work_type type, const char *name)
{
    command_buffer_mark(buffer, (struct mark){.kind = MARK_WORK_BEGIN, .type = type}, name);
}

static void begin_dispatch(struct command_buffer *buffer, uint32_t x, uint32_t y, uint32_t z)
{
    if (!buffer)
        return;
    char name[MAX_NAME_SIZE];
    objects_name_dispatch(buffer->device, buffer->now.compute, name);
    struct mark mark = {.kind = MARK_WORK_BEGIN, .type = WORK_DISPATCH, .groups = {x, y, z}};
    command_buffer_mark(buffer, mark, name);
}

#define SPREAD(...) __VA_ARGS__
#define TIMED(function, start, parameters, arguments)                            \
    static void rearview_vk##function(VkCommandBuffer handle, SPREAD parameters) \
    {                                                                            \
        struct device *device = device_of(handle);                               \
        struct command_buffer *buffer = command_buffer_find(device, handle);     \
        start;                                                                   \
        device->next.function(handle, SPREAD arguments);                         \
        command_buffer_mark(buffer, (struct mark){.kind = MARK_WORK_END}, NULL); \
    }

/* clang-format off */
#define DISPATCH_BASE(function) \
    TIMED(function, begin_dispatch(buffer, x, y, z), \
          (uint32_t x0, uint32_t y0, uint32_t z0, uint32_t x, uint32_t y, uint32_t z), \
          (x0, y0, z0, x, y, z))
#define RAYS(function, ...) TIMED(function, begin(buffer, WORK_DISPATCH, "vk" #function), __VA_ARGS__)
#define TRANSFER(function, ...) \
    TIMED(function, begin(buffer, WORK_TRANSFER, "vk" #function), __VA_ARGS__)

/* The later forms of a transfer go by the name of the first. */
#define TRANSFERS(name, ...) \
    TRANSFER(Cmd##name, __VA_ARGS__) \
    TIMED(Cmd##name##2, begin(buffer, WORK_TRANSFER, "vkCmd" #name), \
          (const Vk##name##Info2 *info), (info)) \
    TIMED(Cmd##name##2KHR, begin(buffer, WORK_TRANSFER, "vkCmd" #name), \
          (const Vk##name##Info2 *info), (info))

typedef const VkStridedDeviceAddressRegionKHR *shader_table;

TIMED(CmdDispatch, begin_dispatch(buffer, x, y, z), (uint32_t x, uint32_t y, uint32_t z), (x, y, z))
TIMED(CmdDispatchIndirect, begin_dispatch(buffer, 0, 0, 0),
      (VkBuffer from, VkDeviceSize offset), (from, offset))
DISPATCH_BASE(CmdDispatchBase)
DISPATCH_BASE(CmdDispatchBaseKHR)

RAYS(CmdTraceRaysKHR,
     (shader_table start, shader_table miss, shader_table hit, shader_table callable,
      uint32_t x, uint32_t y, uint32_t z),
     (start, miss, hit, callable, x, y, z))
RAYS(CmdTraceRaysIndirectKHR,
     (shader_table start, shader_table miss, shader_table hit, shader_table callable,
      VkDeviceAddress size),
     (start, miss, hit, callable, size))
RAYS(CmdBuildAccelerationStructuresKHR,
     (uint32_t count, const VkAccelerationStructureBuildGeometryInfoKHR *infos,
      const VkAccelerationStructureBuildRangeInfoKHR *const *ranges),
     (count, infos, ranges))

TRANSFERS(CopyBuffer,
          (VkBuffer from, VkBuffer to, uint32_t count, const VkBufferCopy *regions),
          (from, to, count, regions))
TRANSFERS(CopyImage,
          (VkImage from, VkImageLayout from_layout, VkImage to, VkImageLayout to_layout,
           uint32_t count, const VkImageCopy *regions),
          (from, from_layout, to, to_layout, count, regions))
TRANSFERS(CopyBufferToImage,
          (VkBuffer from, VkImage to, VkImageLayout layout, uint32_t count,
           const VkBufferImageCopy *regions),
          (from, to, layout, count, regions))
TRANSFERS(CopyImageToBuffer,
          (VkImage from, VkImageLayout layout, VkBuffer to, uint32_t count,
           const VkBufferImageCopy *regions),
          (from, layout, to, count, regions))
TRANSFERS(BlitImage,
          (VkImage from, VkImageLayout from_layout, VkImage to, VkImageLayout to_layout,
           uint32_t count, const VkImageBlit *regions, VkFilter filter),
          (from, from_layout, to, to_layout, count, regions, filter))
TRANSFERS(ResolveImage,
          (VkImage from, VkImageLayout from_layout, VkImage to, VkImageLayout to_layout,
           uint32_t count, const VkImageResolve *regions),
          (from, from_layout, to, to_layout, count, regions))
TRANSFER(CmdFillBuffer,
         (VkBuffer to, VkDeviceSize offset, VkDeviceSize size, uint32_t word),
         (to, offset, size, word))
TRANSFER(CmdUpdateBuffer,
         (VkBuffer to, VkDeviceSize offset, VkDeviceSize size, const void *bytes),
         (to, offset, size, bytes))
TRANSFER(CmdClearColorImage,
         (VkImage image, VkImageLayout layout, const VkClearColorValue *value, uint32_t count,
          const VkImageSubresourceRange *ranges),
         (image, layout, value, count, ranges))
TRANSFER(CmdClearDepthStencilImage,
         (VkImage image, VkImageLayout layout, const VkClearDepthStencilValue *value,
          uint32_t count, const VkImageSubresourceRange *ranges),
         (image, layout, value, count, ranges))

#define HOOKS(name) HOOK(Cmd##name) HOOK(Cmd##name##2) HOOK(Cmd##name##2KHR)

const struct hook work_hooks[] = {
    HOOK(CmdDispatch) HOOK(CmdDispatchIndirect) HOOK(CmdDispatchBase) HOOK(CmdDispatchBaseKHR)
    HOOK(CmdTraceRaysKHR) HOOK(CmdTraceRaysIndirectKHR) HOOK(CmdBuildAccelerationStructuresKHR)
    HOOKS(CopyBuffer) HOOKS(CopyImage) HOOKS(CopyBufferToImage) HOOKS(CopyImageToBuffer)
    HOOKS(BlitImage) HOOKS(ResolveImage) HOOK(CmdFillBuffer) HOOK(CmdUpdateBuffer)
    HOOK(CmdClearColorImage) HOOK(CmdClearDepthStencilImage) {0},
};
/* clang-format on */
