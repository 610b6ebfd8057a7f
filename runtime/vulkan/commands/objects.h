/* What the layer remembers of views, render passes, shaders and pipelines, and the
 * names that it makes of that.
 *
 * A name that the program gave to an object wins. Otherwise work is named by what stays the same
 * from frame to frame and from run to run: the size and formats of a pass's target, and a hash of a
 * pipeline's shaders. The names of framebuffers and views are no use, since a program has one
 * for each image of its swapchain. */
#pragma once

#include "commands/command_buffer.h"

static inline uint32_t count_views(uint32_t mask)
{
    return mask ? __builtin_popcount(mask) : 1;
}

/* The most that any subpass has, or could have. */
uint32_t objects_pass_views(struct device *device, VkRenderPass pass);

/* `pipeline` is the only one that the pass used, or null. */
void objects_name_pass(struct device *device, const struct pass_target *target, VkPipeline pipeline,
                       char name[MAX_NAME_SIZE]);
void objects_name_dispatch(struct device *device, VkPipeline pipeline, char name[MAX_NAME_SIZE]);
