/* Render passes. Their timestamps lie outside them, where neither multiview nor secondary contents
 * matter. A pass in several parts has one before the first and one after the last. */
#include "commands/objects.h"

static void begin(struct command_buffer *buffer, bool resumes, bool is_inline, uint32_t views)
{
    struct recording *now = &buffer->now;
    now->in_pass = false;
    now->pass_mark = 0;
    if (resumes) {
        command_buffer_resume(buffer);
    } else {
        uint32_t before = buffer->log->marks.count;
        command_buffer_mark(buffer, (struct mark){.kind = MARK_WORK_BEGIN, .type = WORK_PASS},
                            NULL);
        if (buffer->log->marks.count > before)
            now->pass_mark = before + 1;
    }
    now->in_pass = true;
    now->takes_only_secondaries = !is_inline;
    now->views = views;
}

static void end(struct device *device, VkCommandBuffer handle)
{
    struct command_buffer *buffer = command_buffer_find(device, handle);
    if (!buffer)
        return;
    struct recording *now = &buffer->now;
    if (now->pass_mark) {
        char name[MAX_NAME_SIZE];
        objects_name_pass(device, &now->target, now->graphics_count == 1 ? now->graphics : NULL,
                          name);
        buffer->log->marks.items[now->pass_mark - 1].name = command_log_add_name(buffer->log, name);
    }
    now->graphics = NULL;
    now->graphics_count = now->pass_mark = 0;
    now->in_pass = false;
    now->is_suspended = now->will_suspend;
    if (!now->is_suspended)
        command_buffer_mark(buffer, (struct mark){.kind = MARK_WORK_END}, NULL);
}

static void begin_pass(struct device *device, VkCommandBuffer handle,
                       const VkRenderPassBeginInfo *info, VkSubpassContents contents)
{
    struct command_buffer *buffer = command_buffer_find(device, handle);
    if (!buffer)
        return;
    begin(buffer, false, contents == VK_SUBPASS_CONTENTS_INLINE,
          objects_pass_views(device, info->renderPass));
    buffer->now.will_suspend = false;
    buffer->now.target = (struct pass_target){
        .pass = info->renderPass,
        .size = info->renderArea.extent,
    };
}

static void next_subpass(struct device *device, VkCommandBuffer handle, VkSubpassContents contents)
{
    struct command_buffer *buffer = command_buffer_find(device, handle);
    if (buffer)
        buffer->now.takes_only_secondaries = contents != VK_SUBPASS_CONTENTS_INLINE;
}

static void add_attachment(struct pass_target *target, const VkRenderingAttachmentInfo *attachment)
{
    if (attachment && attachment->imageView && target->view_count < COUNT_OF(target->views))
        target->views[target->view_count++] = attachment->imageView;
}

static void begin_rendering(struct device *device, VkCommandBuffer handle,
                            const VkRenderingInfo *info)
{
    struct command_buffer *buffer = command_buffer_find(device, handle);
    if (!buffer)
        return;
    begin(buffer, info->flags & VK_RENDERING_RESUMING_BIT,
          !(info->flags & VK_RENDERING_CONTENTS_SECONDARY_COMMAND_BUFFERS_BIT),
          count_views(info->viewMask));
    buffer->now.will_suspend = info->flags & VK_RENDERING_SUSPENDING_BIT;
    struct pass_target *target = &buffer->now.target;
    *target = (struct pass_target){.size = info->renderArea.extent};
    for (uint32_t i = 0; i < info->colorAttachmentCount; i++)
        add_attachment(target, &info->pColorAttachments[i]);
    bool has_depth = info->pDepthAttachment && info->pDepthAttachment->imageView;
    add_attachment(target, has_depth ? info->pDepthAttachment : info->pStencilAttachment);
}

static void rearview_vkCmdBeginRenderPass(VkCommandBuffer handle, const VkRenderPassBeginInfo *info,
                                          VkSubpassContents contents)
{
    struct device *device = device_of(handle);
    begin_pass(device, handle, info, contents);
    device->next.CmdBeginRenderPass(handle, info, contents);
}

static void rearview_vkCmdNextSubpass(VkCommandBuffer handle, VkSubpassContents contents)
{
    struct device *device = device_of(handle);
    next_subpass(device, handle, contents);
    device->next.CmdNextSubpass(handle, contents);
}

static void rearview_vkCmdEndRenderPass(VkCommandBuffer handle)
{
    struct device *device = device_of(handle);
    device->next.CmdEndRenderPass(handle);
    end(device, handle);
}

#define LATER_FUNCTIONS(suffix)                                                           \
    static void rearview_vkCmdBeginRenderPass2##suffix(VkCommandBuffer handle,            \
                                                       const VkRenderPassBeginInfo *info, \
                                                       const VkSubpassBeginInfo *subpass) \
    {                                                                                     \
        struct device *device = device_of(handle);                                        \
        begin_pass(device, handle, info, subpass->contents);                              \
        device->next.CmdBeginRenderPass2##suffix(handle, info, subpass);                  \
    }                                                                                     \
    static void rearview_vkCmdNextSubpass2##suffix(VkCommandBuffer handle,                \
                                                   const VkSubpassBeginInfo *subpass,     \
                                                   const VkSubpassEndInfo *previous)      \
    {                                                                                     \
        struct device *device = device_of(handle);                                        \
        next_subpass(device, handle, subpass->contents);                                  \
        device->next.CmdNextSubpass2##suffix(handle, subpass, previous);                  \
    }                                                                                     \
    static void rearview_vkCmdEndRenderPass2##suffix(VkCommandBuffer handle,              \
                                                     const VkSubpassEndInfo *info)        \
    {                                                                                     \
        struct device *device = device_of(handle);                                        \
        device->next.CmdEndRenderPass2##suffix(handle, info);                             \
        end(device, handle);                                                              \
    }                                                                                     \
    static void rearview_vkCmdBeginRendering##suffix(VkCommandBuffer handle,              \
                                                     const VkRenderingInfo *info)         \
    {                                                                                     \
        struct device *device = device_of(handle);                                        \
        begin_rendering(device, handle, info);                                            \
        device->next.CmdBeginRendering##suffix(handle, info);                             \
    }                                                                                     \
    static void rearview_vkCmdEndRendering##suffix(VkCommandBuffer handle)                \
    {                                                                                     \
        struct device *device = device_of(handle);                                        \
        device->next.CmdEndRendering##suffix(handle);                                     \
        end(device, handle);                                                              \
    }
LATER_FUNCTIONS()
LATER_FUNCTIONS(KHR)

/* clang-format off */
const struct hook pass_hooks[] = {
    HOOK(CmdBeginRenderPass) HOOK(CmdBeginRenderPass2) HOOK(CmdBeginRenderPass2KHR)
    HOOK(CmdNextSubpass) HOOK(CmdNextSubpass2) HOOK(CmdNextSubpass2KHR)
    HOOK(CmdEndRenderPass) HOOK(CmdEndRenderPass2) HOOK(CmdEndRenderPass2KHR)
    HOOK(CmdBeginRendering) HOOK(CmdBeginRenderingKHR)
    HOOK(CmdEndRendering) HOOK(CmdEndRenderingKHR) {0},
};
/* clang-format on */
