/* A Vulkan device with an image to render to and a buffer to read it back into, and no window. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <vulkan/vulkan.h>

#define SIDE 64
#define LAYERS 2
#define IMAGE_BYTES (SIDE * SIDE * LAYERS * 4)
#define FORMAT VK_FORMAT_R8G8B8A8_UNORM
#define SIMULTANEOUS VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT

#define CHECK(call) ((call) == VK_SUCCESS ? (void)0 : (fprintf(stderr, "%s\n", #call), exit(1)))
#define INFO(type, TYPE, ...) (&(Vk##type){.sType = VK_STRUCTURE_TYPE_##TYPE, __VA_ARGS__})
#define EXTENSION(name) ((PFN_##name)vkGetInstanceProcAddr(instance, #name))
#define BUFFERS(...)                                                                        \
    sizeof((VkCommandBuffer[]){__VA_ARGS__}) / sizeof(VkCommandBuffer), (VkCommandBuffer[]) \
    {                                                                                       \
        __VA_ARGS__                                                                         \
    }

static VkInstance instance;
static VkDevice device;
static VkQueue queue;
static __thread VkCommandPool pool;
static VkFence fence;
static VkSemaphore timeline;
static VkBuffer buffer;
static VkImage image;
static VkImageView view;
static VkDeviceMemory buffer_memory, image_memory;
static const VkRect2D area = {.extent = {SIDE, SIDE}};
static const VkImageSubresourceRange whole = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, LAYERS};

/* By the number of views, where 0 is no multiview. */
static VkRenderPass passes[LAYERS + 1];
static VkFramebuffer framebuffers[LAYERS + 1];

static void make_pool(void)
{
    CHECK(vkCreateCommandPool(device,
                              INFO(CommandPoolCreateInfo, COMMAND_POOL_CREATE_INFO,
                                   .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT),
                              NULL, &pool));
}

static VkCommandBuffer begin(VkCommandBufferUsageFlags flags,
                             const VkCommandBufferInheritanceInfo *inheritance)
{
    VkCommandBuffer made;
    CHECK(vkAllocateCommandBuffers(device,
                                   INFO(CommandBufferAllocateInfo, COMMAND_BUFFER_ALLOCATE_INFO,
                                        .commandPool = pool, .level = inheritance != NULL,
                                        .commandBufferCount = 1),
                                   &made));
    CHECK(vkBeginCommandBuffer(made, INFO(CommandBufferBeginInfo, COMMAND_BUFFER_BEGIN_INFO,
                                          .flags = flags, .pInheritanceInfo = inheritance)));
    return made;
}

static VkCommandBuffer primary(VkCommandBufferUsageFlags flags)
{
    return begin(flags, NULL);
}

static VkCommandBuffer secondary(VkCommandBufferUsageFlags flags)
{
    return begin(flags, INFO(CommandBufferInheritanceInfo, COMMAND_BUFFER_INHERITANCE_INFO));
}

static VkCommandBuffer within_pass(VkCommandBufferUsageFlags flags, int views)
{
    return begin(flags | VK_COMMAND_BUFFER_USAGE_RENDER_PASS_CONTINUE_BIT,
                 INFO(CommandBufferInheritanceInfo, COMMAND_BUFFER_INHERITANCE_INFO,
                      .renderPass = passes[views]));
}

static VkCommandBuffer within_rendering(int views)
{
    VkFormat format = FORMAT;
    const void *rendering =
        INFO(CommandBufferInheritanceRenderingInfo, COMMAND_BUFFER_INHERITANCE_RENDERING_INFO,
             .viewMask = (1 << views) - 1, .colorAttachmentCount = 1,
             .pColorAttachmentFormats = &format, .rasterizationSamples = 1);
    return begin(
        VK_COMMAND_BUFFER_USAGE_RENDER_PASS_CONTINUE_BIT,
        INFO(CommandBufferInheritanceInfo, COMMAND_BUFFER_INHERITANCE_INFO, .pNext = rendering));
}

static VkCommandBuffer end(VkCommandBuffer commands)
{
    CHECK(vkEndCommandBuffer(commands));
    return commands;
}

static VkSubmitInfo batch(uint32_t count, const VkCommandBuffer *buffers)
{
    return *INFO(SubmitInfo, SUBMIT_INFO, .commandBufferCount = count, .pCommandBuffers = buffers);
}

static void await_fence(void)
{
    CHECK(vkWaitForFences(device, 1, &fence, true, UINT64_MAX));
    CHECK(vkResetFences(device, 1, &fence));
}

static void run(uint32_t count, const VkCommandBuffer *buffers)
{
    VkSubmitInfo info = batch(count, buffers);
    CHECK(vkQueueSubmit(queue, 1, &info, fence));
    await_fence();
}

static void barrier(VkCommandBuffer commands)
{
    VkAccessFlags all = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT;
    vkCmdPipelineBarrier(
        commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 1,
        INFO(MemoryBarrier, MEMORY_BARRIER, .srcAccessMask = all, .dstAccessMask = all), 0, NULL, 0,
        NULL);
}

static void fill(VkCommandBuffer commands)
{
    barrier(commands);
    vkCmdFillBuffer(commands, buffer, IMAGE_BYTES, 256, 7);
}

/* Each call paints another pixel, so the image shows whether every one ran. */
static void paint(VkCommandBuffer commands)
{
    static int count;
    VkClearAttachment color = {VK_IMAGE_ASPECT_COLOR_BIT, 0, {.color.float32 = {1, 0.5f, 0, 1}}};
    VkClearRect pixel = {{{count % SIDE, count / SIDE}, {1, 1}}, 0, 1};
    vkCmdClearAttachments(commands, 1, &color, 1, &pixel);
    count++;
}

static void begin_pass(VkCommandBuffer commands, int views, VkSubpassContents contents)
{
    barrier(commands);
    vkCmdBeginRenderPass(commands,
                         INFO(RenderPassBeginInfo, RENDER_PASS_BEGIN_INFO,
                              .renderPass = passes[views], .framebuffer = framebuffers[views],
                              .renderArea = area),
                         contents);
}

static void begin_rendering(VkCommandBuffer commands, int views, VkRenderingFlags flags)
{
    if (!(flags & VK_RENDERING_RESUMING_BIT))
        barrier(commands);
    const VkRenderingAttachmentInfo *color =
        INFO(RenderingAttachmentInfo, RENDERING_ATTACHMENT_INFO, .imageView = view,
             .imageLayout = VK_IMAGE_LAYOUT_GENERAL);
    vkCmdBeginRendering(commands,
                        INFO(RenderingInfo, RENDERING_INFO, .flags = flags, .renderArea = area,
                             .layerCount = 1, .viewMask = (1 << views) - 1,
                             .colorAttachmentCount = 1, .pColorAttachments = color));
}

static void label(VkCommandBuffer commands, const char *name)
{
    EXTENSION(vkCmdBeginDebugUtilsLabelEXT)
    (commands, INFO(DebugUtilsLabelEXT, DEBUG_UTILS_LABEL_EXT, .pLabelName = name));
}

static void end_label(VkCommandBuffer commands)
{
    EXTENSION(vkCmdEndDebugUtilsLabelEXT)(commands);
}

static void name_object(VkObjectType type, const void *object, const char *name)
{
    CHECK(EXTENSION(vkSetDebugUtilsObjectNameEXT)(
        device, INFO(DebugUtilsObjectNameInfoEXT, DEBUG_UTILS_OBJECT_NAME_INFO_EXT,
                     .objectType = type, .objectHandle = (uintptr_t)object, .pObjectName = name)));
}

/* Lavapipe has one type of memory. */
static VkDeviceMemory allocate(const VkMemoryRequirements *needs)
{
    VkDeviceMemory memory;
    CHECK(vkAllocateMemory(
        device, INFO(MemoryAllocateInfo, MEMORY_ALLOCATE_INFO, .allocationSize = needs->size), NULL,
        &memory));
    return memory;
}

static void make_device(void)
{
    const char *extension = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;
    CHECK(vkCreateInstance(INFO(InstanceCreateInfo, INSTANCE_CREATE_INFO,
                                .pApplicationInfo = INFO(ApplicationInfo, APPLICATION_INFO,
                                                         .apiVersion = VK_API_VERSION_1_3),
                                .enabledExtensionCount = 1, .ppEnabledExtensionNames = &extension),
                           NULL, &instance));
    VkPhysicalDevice physical;
    VkQueueFamilyProperties family;
    CHECK(vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &physical));
    vkGetPhysicalDeviceQueueFamilyProperties(physical, &(uint32_t){1}, &family);
    void *features = INFO(PhysicalDeviceVulkan11Features, PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
                          .multiview = true);
    features = INFO(PhysicalDeviceVulkan12Features, PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                    .pNext = features, .timelineSemaphore = true);
    features = INFO(PhysicalDeviceVulkan13Features, PHYSICAL_DEVICE_VULKAN_1_3_FEATURES,
                    .pNext = features, .dynamicRendering = true, .synchronization2 = true);
    const VkDeviceQueueCreateInfo *queues =
        INFO(DeviceQueueCreateInfo, DEVICE_QUEUE_CREATE_INFO, .queueCount = family.queueCount,
             .pQueuePriorities = (float[]){1, 1});
    CHECK(vkCreateDevice(physical,
                         INFO(DeviceCreateInfo, DEVICE_CREATE_INFO, .pNext = features,
                              .queueCreateInfoCount = 1, .pQueueCreateInfos = queues),
                         NULL, &device));
    vkGetDeviceQueue(device, 0, 0, &queue);
    make_pool();
    CHECK(vkCreateFence(device, INFO(FenceCreateInfo, FENCE_CREATE_INFO), NULL, &fence));
    CHECK(vkCreateSemaphore(device,
                            INFO(SemaphoreCreateInfo, SEMAPHORE_CREATE_INFO,
                                 .pNext = INFO(SemaphoreTypeCreateInfo, SEMAPHORE_TYPE_CREATE_INFO,
                                               .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE)),
                            NULL, &timeline));
}

static void make_pass(int views)
{
    uint32_t mask = (1 << views) - 1;
    VkAttachmentDescription color = {.format = FORMAT,
                                     .samples = 1,
                                     .initialLayout = VK_IMAGE_LAYOUT_GENERAL,
                                     .finalLayout = VK_IMAGE_LAYOUT_GENERAL};
    VkSubpassDescription subpass = {.colorAttachmentCount = 1,
                                    .pColorAttachments =
                                        &(VkAttachmentReference){0, VK_IMAGE_LAYOUT_GENERAL}};
    const void *multiview = INFO(RenderPassMultiviewCreateInfo, RENDER_PASS_MULTIVIEW_CREATE_INFO,
                                 .subpassCount = 1, .pViewMasks = &mask);
    CHECK(
        vkCreateRenderPass(device,
                           INFO(RenderPassCreateInfo, RENDER_PASS_CREATE_INFO,
                                .pNext = views ? multiview : NULL, .attachmentCount = 1,
                                .pAttachments = &color, .subpassCount = 1, .pSubpasses = &subpass),
                           NULL, &passes[views]));
    CHECK(
        vkCreateFramebuffer(device,
                            INFO(FramebufferCreateInfo, FRAMEBUFFER_CREATE_INFO,
                                 .renderPass = passes[views], .attachmentCount = 1,
                                 .pAttachments = &view, .width = SIDE, .height = SIDE, .layers = 1),
                            NULL, &framebuffers[views]));
}

static void make_targets(void)
{
    VkMemoryRequirements needs;
    CHECK(vkCreateBuffer(device,
                         INFO(BufferCreateInfo, BUFFER_CREATE_INFO, .size = 2 * IMAGE_BYTES,
                              .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                       VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                                       VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT),
                         NULL, &buffer));
    vkGetBufferMemoryRequirements(device, buffer, &needs);
    CHECK(vkBindBufferMemory(device, buffer, buffer_memory = allocate(&needs), 0));
    CHECK(vkCreateImage(
        device,
        INFO(ImageCreateInfo, IMAGE_CREATE_INFO, .imageType = VK_IMAGE_TYPE_2D, .format = FORMAT,
             .extent = {SIDE, SIDE, 1}, .mipLevels = 1, .arrayLayers = LAYERS, .samples = 1,
             .usage = VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT | VK_IMAGE_USAGE_TRANSFER_SRC_BIT |
                      VK_IMAGE_USAGE_TRANSFER_DST_BIT),
        NULL, &image));
    vkGetImageMemoryRequirements(device, image, &needs);
    CHECK(vkBindImageMemory(device, image, image_memory = allocate(&needs), 0));
    CHECK(vkCreateImageView(device,
                            INFO(ImageViewCreateInfo, IMAGE_VIEW_CREATE_INFO, .image = image,
                                 .viewType = VK_IMAGE_VIEW_TYPE_2D_ARRAY, .format = FORMAT,
                                 .subresourceRange = whole),
                            NULL, &view));
    for (int views = 0; views <= LAYERS; views++)
        make_pass(views);
}

/* One submission, with a vkCmdClearColorImage. */
static void set_up(void)
{
    make_device();
    make_targets();
    VkCommandBuffer commands = primary(0);
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT,
                         VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 0, NULL, 0, NULL, 1,
                         INFO(ImageMemoryBarrier, IMAGE_MEMORY_BARRIER,
                              .dstAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT,
                              .newLayout = VK_IMAGE_LAYOUT_GENERAL, .image = image,
                              .subresourceRange = whole));
    vkCmdClearColorImage(commands, image, VK_IMAGE_LAYOUT_GENERAL, &(VkClearColorValue){0}, 1,
                         &whole);
    run(BUFFERS(end(commands)));
}

/* One submission, with a vkCmdCopyImageToBuffer. Prints how many pixels are painted, and a hash. */
static void print_image(void)
{
    VkCommandBuffer commands = primary(0);
    VkBufferImageCopy all = {.imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, LAYERS},
                             .imageExtent = {SIDE, SIDE, 1}};
    barrier(commands);
    vkCmdCopyImageToBuffer(commands, image, VK_IMAGE_LAYOUT_GENERAL, buffer, 1, &all);
    run(BUFFERS(end(commands)));
    uint32_t *pixels, painted = 0, hash = 0;
    CHECK(vkMapMemory(device, buffer_memory, 0, VK_WHOLE_SIZE, 0, (void **)&pixels));
    for (int i = 0; i < IMAGE_BYTES / 4; i++) {
        painted += pixels[i] != 0;
        hash = hash * 31 + pixels[i];
    }
    printf("{\"painted\": %u, \"hash\": %u}\n", painted, hash);
}

/* The validation layer then reports whatever our layer has left behind. */
static void tear_down(void)
{
    for (int views = 0; views <= LAYERS; views++) {
        vkDestroyFramebuffer(device, framebuffers[views], NULL);
        vkDestroyRenderPass(device, passes[views], NULL);
    }
    vkDestroyImageView(device, view, NULL);
    vkDestroyImage(device, image, NULL);
    vkDestroyBuffer(device, buffer, NULL);
    vkFreeMemory(device, image_memory, NULL);
    vkFreeMemory(device, buffer_memory, NULL);
    vkDestroySemaphore(device, timeline, NULL);
    vkDestroyFence(device, fence, NULL);
    vkDestroyCommandPool(device, pool, NULL);
    vkDestroyDevice(device, NULL);
    vkDestroyInstance(instance, NULL);
}
