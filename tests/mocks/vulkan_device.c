/* A Vulkan layer that makes lavapipe seem like other devices, and checks two rules that the
 * validation layer does not. It serves one device at a time. $FAKE_GPU holds any of these words:
 *
 *   skewed          The clock has an offset, a period of 52.083 ns and 36 bits, runs 0.5% fast, and
 *                   wraps 100 ms after the first submission. Only copies into buffers and
 *                   calibrated reads are changed, so vkGetQueryPoolResults tells the true time.
 *   stray           With skewed, the first timestamp of the 10th copy is ten minutes late.
 *   uncalibrated    There is no VK_EXT_calibrated_timestamps.
 *   late-reader     Threads but the first learn of their first 18 fences 3 ms late.
 *   no-timestamps, transfer-only, two-queues    What the queue family says of itself.
 *   slow-gpu        The GPU stalls for 400 ms in the 20th submission.
 *   slow-cpu        The 20th vkQueueSubmit that has work spins for 400 ms.
 *   slow-end        vkDestroySwapchainKHR takes 1.5 s.
 *   no-resets       Queries are not reset, which the validation layer should notice.
 *   no-labels       Labels stop here. Mesa 22 crashes when one ends in another buffer.
 *   shader-objects  There is a vkCmdBindShadersEXT, which does nothing.
 *   fragile         It must not be called once it is taken apart, by vkDestroyInstance or by an
 *                   exit handler that it adds late. Threads but the first are slow to call it.
 *   lost            Each fence is lost to all threads but the first. */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <vulkan/vk_layer.h>

#define NS_PER_TICK 52.083f
#define BITS 36
#define DRIFT 1.005
#define STALL_NS 400000000
#define STALLED_SUBMISSION 20

static PFN_vkGetInstanceProcAddr find_in_instance;
static PFN_vkGetDeviceProcAddr find_in_device;
static VkInstance instance;
static VkDevice device;

#define NEXT(name) ((PFN_vk##name)find_in_device(device, "vk" #name))

/* They are found at once. Later, the loader would answer with the top of the chain. */
static PFN_vkDestroyInstance next_DestroyInstance;
static PFN_vkGetPhysicalDeviceProperties next_GetPhysicalDeviceProperties;
static PFN_vkGetPhysicalDeviceQueueFamilyProperties next_GetPhysicalDeviceQueueFamilyProperties;
static PFN_vkEnumerateDeviceExtensionProperties next_EnumerateDeviceExtensionProperties;

static bool is(const char *word)
{
    return strstr(getenv("FAKE_GPU") ?: "", word);
}

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

static int64_t wrap_ns;
static _Atomic int passes, dispatches; /* As recorded. */

__attribute__((destructor)) static void tell(void)
{
    if (device)
        printf("{\"wrap_ns\": %ld, \"pass\": %d, \"dispatch\": %d}\n", wrap_ns, passes, dispatches);
}

static uint64_t skew(int64_t time_ns)
{
    wrap_ns = wrap_ns ?: time_ns + 100000000;
    return (int64_t)((time_ns - wrap_ns) * DRIFT / NS_PER_TICK) & ((1L << BITS) - 1);
}

static void *next_link(const void *chain, VkStructureType type)
{
    VkLayerDeviceCreateInfo *info = (void *)chain;
    while (info->sType != type || info->function != VK_LAYER_LINK_INFO)
        info = (void *)info->pNext;
    VkLayerDeviceLink *link = info->u.pLayerInfo;
    info->u.pLayerInfo = link->pNext;
    return link;
}

static VkResult CreateInstance(const VkInstanceCreateInfo *info,
                               const VkAllocationCallbacks *allocator, VkInstance *made)
{
    VkLayerInstanceLink *link =
        next_link(info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO);
    find_in_instance = link->pfnNextGetInstanceProcAddr;
    VkResult result =
        ((PFN_vkCreateInstance)find_in_instance(NULL, "vkCreateInstance"))(info, allocator, made);
    instance = *made;
#define LOAD(name) next_##name = (PFN_vk##name)find_in_instance(instance, "vk" #name)
    LOAD(DestroyInstance);
    LOAD(GetPhysicalDeviceProperties);
    LOAD(GetPhysicalDeviceQueueFamilyProperties);
    LOAD(EnumerateDeviceExtensionProperties);
    return result;
}

static VkResult CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                             const VkAllocationCallbacks *allocator, VkDevice *made)
{
    VkLayerDeviceLink *link = next_link(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
    find_in_device = link->pfnNextGetDeviceProcAddr;
    VkDeviceCreateInfo real = *info;
    VkDeviceQueueCreateInfo queues = *info->pQueueCreateInfos;
    queues.queueCount = 1;
    real.pQueueCreateInfos = &queues;
    VkResult result = ((PFN_vkCreateDevice)link->pfnNextGetInstanceProcAddr(
        instance, "vkCreateDevice"))(physical, &real, allocator, made);
    device = *made;
    return result;
}

static void GetDeviceQueue(VkDevice handle, uint32_t family, uint32_t index, VkQueue *queue)
{
    NEXT(GetDeviceQueue)(handle, family, 0, queue);
}

static void GetPhysicalDeviceProperties(VkPhysicalDevice physical,
                                        VkPhysicalDeviceProperties *properties)
{
    next_GetPhysicalDeviceProperties(physical, properties);
    if (is("skewed"))
        properties->limits.timestampPeriod = NS_PER_TICK;
}

static void GetPhysicalDeviceQueueFamilyProperties(VkPhysicalDevice physical, uint32_t *count,
                                                   VkQueueFamilyProperties *family)
{
    next_GetPhysicalDeviceQueueFamilyProperties(physical, count, family);
    if (!family)
        return;
    family->timestampValidBits = is("no-timestamps") ? 0 : is("skewed") ? BITS : 64;
    family->queueCount += is("two-queues");
    if (is("transfer-only"))
        family->queueFlags = VK_QUEUE_TRANSFER_BIT;
}

static VkResult EnumerateDeviceExtensionProperties(VkPhysicalDevice physical, const char *layer,
                                                   uint32_t *count, VkExtensionProperties *all)
{
    VkResult result = next_EnumerateDeviceExtensionProperties(physical, layer, count, all);
    for (uint32_t i = 0; all && is("uncalibrated") && i < *count; i++)
        if (strstr(all[i].extensionName, "_calibrated_timestamps"))
            strcpy(all[i].extensionName, "VK_EXT_nothing");
    return result;
}

static VkResult GetCalibratedTimestampsEXT(VkDevice handle, uint32_t count,
                                           const VkCalibratedTimestampInfoEXT *infos,
                                           uint64_t *times, uint64_t *deviation)
{
    VkResult result = NEXT(GetCalibratedTimestampsEXT)(handle, count, infos, times, deviation);
    for (uint32_t i = 0; is("skewed") && i < count; i++)
        if (infos[i].timeDomain == VK_TIME_DOMAIN_DEVICE_EXT)
            times[i] = skew(times[i]);
    return result;
}

/* Copies of queries are taken to go to the first memory that is mapped, and to be recorded for the
 * next fence that is not the program's. They are skewed when that fence has been waited for. */
static char *mapped;
static VkFence program_fence;
static struct copy {
    uint64_t *first;
    uint32_t count;
    _Atomic(VkFence) fence;
} copies[1024];
static _Atomic int copy_count;

static VkResult MapMemory(VkDevice handle, VkDeviceMemory memory, VkDeviceSize offset,
                          VkDeviceSize size, VkMemoryMapFlags flags, void **bytes)
{
    VkResult result = NEXT(MapMemory)(handle, memory, offset, size, flags, bytes);
    mapped = mapped ?: *bytes;
    return result;
}

/* For each command buffer: whether it has had a barrier, and where it lies among suspended passes.
 */
static struct commands {
    VkCommandBuffer handle;
    bool has_barrier, has_stamp, has_rendered, is_suspending, is_suspended;
} all_commands[256];

static struct commands *commands_of(VkCommandBuffer handle)
{
    struct commands *commands = all_commands;
    while (commands->handle && commands->handle != handle)
        commands++;
    commands->handle = handle;
    return commands;
}

static void require(bool condition, const char *rule)
{
    if (!condition) {
        fprintf(stderr, "broken rule: %s\n", rule);
        abort();
    }
}

static VkResult BeginCommandBuffer(VkCommandBuffer handle, const VkCommandBufferBeginInfo *info)
{
    *commands_of(handle) = (struct commands){handle};
    return NEXT(BeginCommandBuffer)(handle, info);
}

static void CmdPipelineBarrier(VkCommandBuffer handle, VkPipelineStageFlags from,
                               VkPipelineStageFlags to, VkDependencyFlags flags, uint32_t a,
                               const VkMemoryBarrier *memory, uint32_t b,
                               const VkBufferMemoryBarrier *buffers, uint32_t c,
                               const VkImageMemoryBarrier *images)
{
    commands_of(handle)->has_barrier = true;
    NEXT(CmdPipelineBarrier)(handle, from, to, flags, a, memory, b, buffers, c, images);
}

static void CmdCopyQueryPoolResults(VkCommandBuffer handle, VkQueryPool pool, uint32_t first,
                                    uint32_t count, VkBuffer buffer, VkDeviceSize offset,
                                    VkDeviceSize stride, VkQueryResultFlags flags)
{
    require(commands_of(handle)->has_barrier, "a barrier comes before a copy of timestamps");
    if (is("skewed")) {
        copies[copy_count].first = (uint64_t *)(mapped + offset);
        copies[copy_count].count = count;
        copy_count++;
    }
    NEXT(CmdCopyQueryPoolResults)(handle, pool, first, count, buffer, offset, stride, flags);
}

#define NOTHING_BETWEEN "no timestamp lies between the parts of a pass"

static void resume(struct commands *commands)
{
    require(commands->has_rendered || !commands->has_stamp, NOTHING_BETWEEN);
}

static void CmdBeginRendering(VkCommandBuffer handle, const VkRenderingInfo *info)
{
    struct commands *commands = commands_of(handle);
    if (info->flags & VK_RENDERING_RESUMING_BIT)
        resume(commands);
    commands->has_rendered = true;
    commands->is_suspended = false;
    commands->is_suspending = info->flags & VK_RENDERING_SUSPENDING_BIT;
    NEXT(CmdBeginRendering)(handle, info);
}

static void CmdEndRendering(VkCommandBuffer handle)
{
    commands_of(handle)->is_suspended = commands_of(handle)->is_suspending;
    NEXT(CmdEndRendering)(handle);
}

static void CmdExecuteCommands(VkCommandBuffer handle, uint32_t count,
                               const VkCommandBuffer *callees)
{
    commands_of(handle)->is_suspended = commands_of(callees[count - 1])->is_suspended;
    NEXT(CmdExecuteCommands)(handle, count, callees);
}

static void CmdResetQueryPool(VkCommandBuffer handle, VkQueryPool pool, uint32_t first,
                              uint32_t count)
{
    if (!is("no-resets"))
        NEXT(CmdResetQueryPool)(handle, pool, first, count);
}

static void CmdEndRenderPass(VkCommandBuffer handle)
{
    passes++;
    NEXT(CmdEndRenderPass)(handle);
}

static void CmdDispatch(VkCommandBuffer handle, uint32_t x, uint32_t y, uint32_t z)
{
    dispatches++;
    NEXT(CmdDispatch)(handle, x, y, z);
}

static void DestroySwapchainKHR(VkDevice handle, VkSwapchainKHR swapchain,
                                const VkAllocationCallbacks *allocator)
{
    if (is("slow-end"))
        usleep(1500000);
    NEXT(DestroySwapchainKHR)(handle, swapchain, allocator);
}

static void ignore(void)
{
}

static int submissions;

static void *open_later(void *gate)
{
    usleep(STALL_NS / 1000);
    NEXT(SetEvent)(device, gate);
    return NULL;
}

static void CmdWriteTimestamp(VkCommandBuffer handle, VkPipelineStageFlagBits stage,
                              VkQueryPool pool, uint32_t query)
{
    static int stamps_for_the_stalled;
    require(!commands_of(handle)->is_suspended, NOTHING_BETWEEN);
    commands_of(handle)->has_stamp = true;
    NEXT(CmdWriteTimestamp)(handle, stage, pool, query);
    /* The first that is recorded for a submission marks its begin. */
    if (is("slow-gpu") && submissions == STALLED_SUBMISSION - 1 && ++stamps_for_the_stalled == 1) {
        VkEvent gate;
        pthread_t opener;
        NEXT(CreateEvent)
        (device, &(VkEventCreateInfo){VK_STRUCTURE_TYPE_EVENT_CREATE_INFO}, NULL, &gate);
        NEXT(CmdWaitEvents)
        (handle, 1, &gate, VK_PIPELINE_STAGE_HOST_BIT, stage, 0, NULL, 0, NULL, 0, NULL);
        pthread_create(&opener, NULL, open_later, gate);
    }
}

static VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *batches,
                            VkFence fence)
{
    for (uint32_t i = 0; count && i + 1 < batches->commandBufferCount; i++)
        require(!commands_of(batches->pCommandBuffers[i])->is_suspended ||
                    commands_of(batches->pCommandBuffers[i + 1])->has_rendered,
                "no buffer lies between the parts of a pass");
    if (count && ++submissions == STALLED_SUBMISSION && is("slow-cpu"))
        for (int64_t end_ns = now_ns() + STALL_NS; now_ns() < end_ns;)
            continue;
    program_fence = program_fence ?: fence;
    static int claimed;
    for (; fence != program_fence && claimed < copy_count; claimed++)
        copies[claimed].fence = fence;
    return NEXT(QueueSubmit)(queue, count, batches, fence);
}

static _Atomic bool is_taken_apart;

static void take_apart(void)
{
    is_taken_apart = true;
}

static void DestroyInstance(VkInstance handle, const VkAllocationCallbacks *allocator)
{
    take_apart();
    /* Lavapipe's own threads would not survive this with a device alive. */
    if (!is("fragile"))
        next_DestroyInstance(handle, allocator);
}

static VkResult WaitForFences(VkDevice handle, uint32_t count, const VkFence *fences, VkBool32 all,
                              uint64_t timeout_ns)
{
    if (is("fragile") && gettid() == getpid()) {
        atexit(take_apart);
    } else if (is("fragile")) {
        usleep(50000);
        require(!is_taken_apart, "a driver is not called once it is taken apart");
    }
    VkResult result = NEXT(WaitForFences)(handle, count, fences, all, timeout_ns);
    static int late_fences;
    if (is("late-reader") && result == VK_SUCCESS && gettid() != getpid() && late_fences++ < 18)
        usleep(3000);
    for (struct copy *copy = copies; result == VK_SUCCESS && copy < copies + copy_count; copy++) {
        if (copy->fence != *fences)
            continue;
        for (uint32_t i = 0; i < copy->count; i++)
            copy->first[i] = skew(copy->first[i]);
        if (is("stray") && copy == copies + 9)
            *copy->first += 600e9 / NS_PER_TICK;
        copy->fence = NULL;
    }
    return is("lost") && gettid() != getpid() ? VK_ERROR_DEVICE_LOST : result;
}

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice handle, const char *name);
static PFN_vkVoidFunction GetInstanceProcAddr(VkInstance handle, const char *name);

static PFN_vkVoidFunction find(const char *name)
{
#define OURS(function)                     \
    if (strcmp(name, "vk" #function) == 0) \
        return (PFN_vkVoidFunction)function;
    /* clang-format off */
    OURS(GetInstanceProcAddr) OURS(GetDeviceProcAddr) OURS(CreateInstance) OURS(CreateDevice)
    OURS(GetDeviceQueue) OURS(GetPhysicalDeviceProperties) OURS(EnumerateDeviceExtensionProperties)
    OURS(GetPhysicalDeviceQueueFamilyProperties) OURS(GetCalibratedTimestampsEXT) OURS(MapMemory)
    OURS(BeginCommandBuffer) OURS(CmdPipelineBarrier) OURS(CmdCopyQueryPoolResults)
    OURS(CmdBeginRendering) OURS(CmdEndRendering) OURS(CmdExecuteCommands) OURS(CmdWriteTimestamp)
    OURS(QueueSubmit) OURS(WaitForFences) OURS(CmdResetQueryPool) OURS(CmdEndRenderPass)
    OURS(CmdDispatch) OURS(DestroySwapchainKHR) OURS(DestroyInstance)
    return is("no-labels") && strstr(name, "DebugUtilsLabel") ? ignore : NULL;
    /* clang-format on */
}

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice handle, const char *name)
{
    if (is("shader-objects") && strcmp(name, "vkCmdBindShadersEXT") == 0)
        return ignore;
    PFN_vkVoidFunction next = find_in_device(handle, name);
    return next ? find(name) ?: next : NULL;
}

static PFN_vkVoidFunction GetInstanceProcAddr(VkInstance handle, const char *name)
{
    return find(name) ?: handle ? find_in_instance(handle, name) : NULL;
}

VkResult vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface *interface)
{
    interface->pfnGetInstanceProcAddr = GetInstanceProcAddr;
    interface->pfnGetDeviceProcAddr = GetDeviceProcAddr;
    return VK_SUCCESS;
}
