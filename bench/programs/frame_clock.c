/* Preloaded into vkcube, it writes the mean time from one submission to the next to frame_ns.txt,
 * which leaves out starting and ending.
 *
 * With BARE_TIMESTAMPS set, it also puts a timestamp on each side of every render pass, and never
 * reads them. That is the least that any layer must ask of the driver to time a pass. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <vulkan/vulkan.h>

#define WARM_UP 10
#define QUERIES 64
#define NEXT(name) ((PFN_##name)dlsym(RTLD_NEXT, #name))

static PFN_vkQueueSubmit submit;
static uint64_t submissions, first_ns, last_ns;
static VkQueryPool pool;
static uint32_t query;

VkResult vkCreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                        const VkAllocationCallbacks *allocator, VkDevice *device)
{
    VkQueryPoolCreateInfo pool_info = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                       .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                       .queryCount = QUERIES};
    submit = NEXT(vkQueueSubmit);
    VkResult result = NEXT(vkCreateDevice)(physical, info, allocator, device);
    if (result == VK_SUCCESS && getenv("BARE_TIMESTAMPS"))
        result = NEXT(vkCreateQueryPool)(*device, &pool_info, NULL, &pool);
    return result;
}

void vkCmdBeginRenderPass(VkCommandBuffer buffer, const VkRenderPassBeginInfo *info,
                          VkSubpassContents contents)
{
    if (pool) {
        query = (query + 2) % QUERIES;
        NEXT(vkCmdResetQueryPool)(buffer, pool, query, 2);
        NEXT(vkCmdWriteTimestamp)(buffer, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, pool, query);
    }
    NEXT(vkCmdBeginRenderPass)(buffer, info, contents);
}

void vkCmdEndRenderPass(VkCommandBuffer buffer)
{
    NEXT(vkCmdEndRenderPass)(buffer);
    if (pool)
        NEXT(vkCmdWriteTimestamp)(buffer, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool, query + 1);
}

VkResult vkQueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *batches, VkFence fence)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    last_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    if (++submissions == WARM_UP)
        first_ns = last_ns;
    return submit(queue, count, batches, fence);
}

__attribute__((destructor)) static void write_mean(void)
{
    FILE *file = submissions > WARM_UP ? fopen("frame_ns.txt", "w") : NULL;
    if (!file)
        return;
    fprintf(file, "%f\n", (double)(last_ns - first_ns) / (double)(submissions - WARM_UP));
    fclose(file);
}
