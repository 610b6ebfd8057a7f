/* vulkan_work SCENARIO: uses Vulkan in one of the ways that make timing hard. It never presents. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "vulkan_rig.h"

#define INLINE VK_SUBPASS_CONTENTS_INLINE
#define SECONDARIES VK_SUBPASS_CONTENTS_SECONDARY_COMMAND_BUFFERS
#define SUSPEND VK_RENDERING_SUSPENDING_BIT
#define RESUME VK_RENDERING_RESUMING_BIT

static VkCommandBuffer paint_as(VkCommandBuffer commands, const char *name)
{
    label(commands, name);
    paint(commands);
    end_label(commands);
    return commands;
}

static VkCommandBuffer fill_as(VkCommandBuffer commands, const char *name)
{
    label(commands, name);
    fill(commands);
    end_label(commands);
    return commands;
}

static VkCommandBuffer pass_as(VkCommandBuffer commands, int views, const char *name)
{
    begin_pass(commands, views, INLINE);
    vkCmdEndRenderPass(paint_as(commands, name));
    return commands;
}

static VkCommandBuffer render_as(VkCommandBuffer commands, int views, VkRenderingFlags flags,
                                 const char *name)
{
    begin_rendering(commands, views, flags);
    vkCmdEndRendering(paint_as(commands, name));
    return commands;
}

static void resubmitted(void)
{
    VkCommandBuffer commands = end(pass_as(primary(0), 0, "first"));
    for (int i = 0; i < 3; i++)
        run(BUFFERS(commands));
    const VkCommandBufferBeginInfo *again = INFO(CommandBufferBeginInfo, COMMAND_BUFFER_BEGIN_INFO);
    CHECK(vkBeginCommandBuffer(commands, again));
    run(BUFFERS(end(fill_as(commands, "begun again"))));
    CHECK(vkResetCommandBuffer(commands, 0));
    CHECK(vkBeginCommandBuffer(commands, again));
    run(BUFFERS(end(fill_as(commands, "reset"))));
    CHECK(vkResetCommandPool(device, pool, 0));
    CHECK(vkBeginCommandBuffer(commands, again));
    run(BUFFERS(end(fill_as(commands, "pool reset"))));
}

/* Nothing runs until all is submitted, so a layer that waits for the GPU hangs here. */
static void submit_behind_a_gate(int times, uint32_t count, const VkSubmitInfo *batches)
{
    uint64_t open = 1;
    VkPipelineStageFlags stage = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    const void *values = INFO(TimelineSemaphoreSubmitInfo, TIMELINE_SEMAPHORE_SUBMIT_INFO,
                              .waitSemaphoreValueCount = 1, .pWaitSemaphoreValues = &open);
    CHECK(vkQueueSubmit(queue, 1,
                        INFO(SubmitInfo, SUBMIT_INFO, .pNext = values, .waitSemaphoreCount = 1,
                             .pWaitSemaphores = &timeline, .pWaitDstStageMask = &stage),
                        NULL));
    while (times--)
        CHECK(vkQueueSubmit(queue, count, batches, NULL));
    CHECK(vkSignalSemaphore(device, INFO(SemaphoreSignalInfo, SEMAPHORE_SIGNAL_INFO,
                                         .semaphore = timeline, .value = open)));
    CHECK(vkWaitSemaphores(device,
                           INFO(SemaphoreWaitInfo, SEMAPHORE_WAIT_INFO, .semaphoreCount = 1,
                                .pSemaphores = &timeline, .pValues = &open),
                           UINT64_MAX));
    CHECK(vkQueueWaitIdle(queue));
}

static void simultaneous(void)
{
    VkCommandBuffer shared = end(pass_as(primary(SIMULTANEOUS), 0, "shared"));
    VkSubmitInfo batches[] = {batch(BUFFERS(shared, shared, shared)), batch(0, NULL),
                              batch(BUFFERS(shared))};
    submit_behind_a_gate(2, 3, batches);
}

static void backlog(void)
{
    VkCommandBuffer commands = primary(SIMULTANEOUS);
    fill(commands);
    VkSubmitInfo one = batch(BUFFERS(end(commands)));
    submit_behind_a_gate(1100, 1, &one);
}

static void secondaries(void)
{
    VkCommandBuffer callees[] = {
        end(fill_as(secondary(0), "outside")),
        end(paint_as(within_pass(0, 0), "left")),
        end(paint_as(within_pass(0, 0), "right")),
        end(paint_as(within_rendering(0), "dynamic")),
    };
    VkCommandBuffer commands = primary(0);
    vkCmdExecuteCommands(commands, 1, callees);
    begin_pass(commands, 0, SECONDARIES);
    vkCmdExecuteCommands(commands, 2, callees + 1);
    vkCmdEndRenderPass(commands);
    begin_rendering(commands, 0, VK_RENDERING_CONTENTS_SECONDARY_COMMAND_BUFFERS_BIT);
    vkCmdExecuteCommands(commands, 1, callees + 3);
    vkCmdEndRendering(commands);
    run(BUFFERS(end(commands)));
    run(BUFFERS(commands));
    vkFreeCommandBuffers(device, pool, 4, callees);
    vkFreeCommandBuffers(device, pool, 1, &commands);
}

static void repeated_secondaries(void)
{
    VkCommandBuffer outside = end(fill_as(secondary(SIMULTANEOUS), "outside"));
    VkCommandBuffer inside = end(paint_as(within_pass(SIMULTANEOUS, 0), "inside"));
    VkCommandBuffer twice = primary(0), once = primary(0);
    vkCmdExecuteCommands(twice, BUFFERS(outside, outside));
    vkCmdExecuteCommands(once, BUFFERS(outside));
    begin_pass(once, 0, SECONDARIES);
    label(once, "between");
    vkCmdExecuteCommands(once, BUFFERS(inside, inside));
    end_label(once);
    vkCmdEndRenderPass(once);
    run(BUFFERS(end(twice), end(once)));
}

static void multiview(void)
{
    VkCommandBuffer commands = primary(0);
    pass_as(commands, 2, "pass");
    render_as(commands, 2, 0, "dynamic");
    begin_pass(commands, 2, SECONDARIES);
    vkCmdExecuteCommands(commands, BUFFERS(end(paint_as(within_pass(0, 2), "secondary"))));
    vkCmdEndRenderPass(commands);
    begin_rendering(commands, 2, VK_RENDERING_CONTENTS_SECONDARY_COMMAND_BUFFERS_BIT);
    vkCmdExecuteCommands(commands,
                         BUFFERS(end(paint_as(within_rendering(2), "dynamic secondary"))));
    vkCmdEndRendering(commands);
    run(BUFFERS(end(commands)));
    run(BUFFERS(commands));
}

static void suspended(void)
{
    VkCommandBuffer first = render_as(primary(0), 0, SUSPEND, "a"), middle = primary(0);
    end_label((label(first, "gap"), first));
    label(middle, "around");
    end_label(render_as(middle, 0, RESUME | SUSPEND, "b"));
    run(BUFFERS(end(first), end(middle), end(render_as(primary(0), 0, RESUME, "c"))));

    VkCommandBuffer commands = primary(0);
    vkCmdExecuteCommands(commands, BUFFERS(end(render_as(secondary(0), 0, SUSPEND, "d"))));
    end_label((label(commands, "gap"), commands));
    vkCmdExecuteCommands(commands, BUFFERS(end(render_as(secondary(0), 0, RESUME, "e"))));
    run(BUFFERS(end(commands)));

    VkCommandBuffer shared = end(render_as(primary(SIMULTANEOUS), 0, RESUME | SUSPEND, "shared"));
    run(BUFFERS(end(render_as(primary(0), 0, SUSPEND, "f")), shared, shared,
                end(render_as(primary(0), 0, RESUME, "g"))));
}

static void labels(void)
{
    VkCommandBuffer first = primary(0), second = primary(0), third = primary(0);
    label(first, "spans");
    fill(first);
    fill(second);
    end_label(fill_as(third, "\"quoted\" <é>"));
    EXTENSION(vkCmdInsertDebugUtilsLabelEXT)
    (third, INFO(DebugUtilsLabelEXT, DEBUG_UTILS_LABEL_EXT, .pLabelName = "point"));
    run(BUFFERS(end(first), end(second)));
    run(BUFFERS(end(third)));

    VkCommandBuffer commands = primary(0);
    label(commands, "ends inside");
    begin_pass(commands, 0, INLINE);
    end_label(commands);
    label(commands, "begins inside");
    vkCmdEndRenderPass(commands);
    fill(commands);
    end_label(commands);
    EXTENSION(vkQueueBeginDebugUtilsLabelEXT)
    (queue, INFO(DebugUtilsLabelEXT, DEBUG_UTILS_LABEL_EXT, .pLabelName = "queue"));
    run(BUFFERS(end(commands)));
    EXTENSION(vkQueueEndDebugUtilsLabelEXT)(queue);
}

/* Not valid, but programs do it. */
static void bad_labels(void)
{
    char long_name[2001] = "";
    for (int i = 0; i < 1000; i++)
        strcat(long_name, "é");
    VkCommandBuffer commands = primary(0);
    end_label(commands);
    fill_as(commands, NULL);
    fill_as(commands, long_name);
    for (int i = 0; i < 40; i++)
        label(commands, "deep");
    for (int i = 0; i < 40; i++)
        end_label(commands);
    run(BUFFERS(end(fill_as(commands, "after"))));
}

/* A VkPipelineBinaryInfoKHR, which lavapipe passes over; or NULL. */
static const void *binaries;

static VkPipeline make_pipeline(VkPipelineLayout layout, uint32_t group_size, const char *id)
{
    /* clang-format off */
    uint32_t code[] = {
        0x07230203, 0x10000, 0, 5, 0,
        0x20011, 1,                         /* OpCapability Shader */
        0x3000e, 0, 1,                      /* OpMemoryModel Logical GLSL450 */
        0x5000f, 5, 1, 0x6e69616d, 0,       /* OpEntryPoint GLCompute %1 "main" */
        0x60010, 1, 17, group_size, 1, 1,   /* OpExecutionMode %1 LocalSize */
        0x20013, 2, 0x30021, 3, 2,          /* %2 = OpTypeVoid; %3 = OpTypeFunction %2 */
        0x50036, 2, 1, 0, 3, 0x200f8, 4,    /* %1 = OpFunction; OpLabel */
        0x100fd, 0x10038,                   /* OpReturn; OpFunctionEnd */
    };
    /* clang-format on */
    VkShaderModule shader;
    VkPipeline pipeline;
    CHECK(vkCreateShaderModule(device,
                               INFO(ShaderModuleCreateInfo, SHADER_MODULE_CREATE_INFO,
                                    .codeSize = sizeof code, .pCode = code),
                               NULL, &shader));
    VkPipelineShaderStageCreateInfo stage =
        *INFO(PipelineShaderStageCreateInfo, PIPELINE_SHADER_STAGE_CREATE_INFO,
              .stage = VK_SHADER_STAGE_COMPUTE_BIT, .module = shader, .pName = "main");
    /* Lavapipe ignores this, and so needs the module too. */
    const void *known = INFO(PipelineShaderStageModuleIdentifierCreateInfoEXT,
                             PIPELINE_SHADER_STAGE_MODULE_IDENTIFIER_CREATE_INFO_EXT,
                             .identifierSize = strlen(id), .pIdentifier = (const uint8_t *)id);
    stage.pNext = *id ? known : NULL;
    CHECK(vkCreateComputePipelines(device, NULL, 1,
                                   INFO(ComputePipelineCreateInfo, COMPUTE_PIPELINE_CREATE_INFO,
                                        .pNext = binaries, .stage = stage, .layout = layout),
                                   NULL, &pipeline));
    vkDestroyShaderModule(device, shader, NULL);
    return pipeline;
}

/* The first and the third pipeline have the same shader. The last two differ only by identifier. */
static void names(void)
{
    VkPipelineLayout layout;
    CHECK(vkCreatePipelineLayout(
        device, INFO(PipelineLayoutCreateInfo, PIPELINE_LAYOUT_CREATE_INFO), NULL, &layout));
    VkPipeline pipelines[6];
    for (int i = 0; i < 4; i++)
        pipelines[i] = make_pipeline(layout, 1 + i % 2, "");
    pipelines[4] = make_pipeline(layout, 1, "one");
    pipelines[5] = make_pipeline(layout, 1, "two");
    name_object(VK_OBJECT_TYPE_PIPELINE, pipelines[3], "blur");
    name_object(VK_OBJECT_TYPE_RENDER_PASS, passes[0], "shadows");
    name_object(VK_OBJECT_TYPE_FRAMEBUFFER, framebuffers[1], "image 1");
    VkCommandBuffer commands = primary(0);
    for (int i = 0; i < 6; i++) {
        vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipelines[i]);
        vkCmdDispatch(commands, 4, 2, 1);
    }
    for (int views = 0; views < 2; views++) {
        begin_pass(commands, views, INLINE);
        vkCmdEndRenderPass(commands);
    }
    run(BUFFERS(end(commands)));
    for (int i = 0; i < 6; i++)
        vkDestroyPipeline(device, pipelines[i], NULL);
    vkDestroyPipelineLayout(device, layout, NULL);
}

/* Two pipelines from binaries, whose modules are the same, and then a shader object. */
static void newer_shaders(void)
{
    struct {
        VkBaseInStructure base;
        uint32_t count;
        const uint64_t *handles;
    } info = {{1000483002}, 1, &(uint64_t){1}};
    VkPipelineLayout layout;
    CHECK(vkCreatePipelineLayout(
        device, INFO(PipelineLayoutCreateInfo, PIPELINE_LAYOUT_CREATE_INFO), NULL, &layout));
    binaries = &info;
    VkCommandBuffer commands = primary(0);
    for (int i = 0; i < 2; i++) {
        vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, make_pipeline(layout, 1, ""));
        vkCmdDispatch(commands, 1, 1, 1);
    }
    void (*bind_shaders)(VkCommandBuffer, uint32_t, const VkShaderStageFlagBits *, const void *) =
        (void *)vkGetDeviceProcAddr(device, "vkCmdBindShadersEXT");
    bind_shaders(commands, 1, &(VkShaderStageFlagBits){VK_SHADER_STAGE_COMPUTE_BIT}, info.handles);
    vkCmdDispatch(commands, 1, 1, 1);
    run(BUFFERS(end(commands)));
}

static void unknown_before_group(void)
{
    VkSubmitInfo grouped = batch(BUFFERS(end(fill_as(primary(0), "untimed"))));
    const void *group = INFO(DeviceGroupSubmitInfo, DEVICE_GROUP_SUBMIT_INFO,
                             .commandBufferCount = 1, .pCommandBufferDeviceMasks = &(uint32_t){1});
    grouped.pNext = &(VkBaseInStructure){1000999000, group};
    VkSubmitInfo both[] = {grouped, batch(BUFFERS(end(fill_as(primary(0), "timed"))))};
    for (int count = 1; count <= 2; count++) {
        CHECK(vkQueueSubmit(queue, count, both, fence));
        await_fence();
    }
}

/* A buffer that holds only a label around a wait, which is no slice of its own. */
static VkCommandBuffer labelled_wait(VkEvent *gate)
{
    CHECK(vkCreateEvent(device, INFO(EventCreateInfo, EVENT_CREATE_INFO), NULL, gate));
    VkCommandBuffer commands = primary(0);
    label(commands, "wait");
    vkCmdSetEvent(commands, *gate, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT);
    vkCmdWaitEvents(commands, 1, gate + 1, VK_PIPELINE_STAGE_HOST_BIT,
                    VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, 0, NULL, 0, NULL, 0, NULL);
    end_label(commands);
    return end(commands);
}

/* Submits that buffer, and returns once the GPU waits for the event. */
static VkEvent hold_gpu(void)
{
    VkEvent events[2];
    CHECK(vkCreateEvent(device, INFO(EventCreateInfo, EVENT_CREATE_INFO), NULL, events + 1));
    VkSubmitInfo one = batch(BUFFERS(labelled_wait(events)));
    CHECK(vkQueueSubmit(queue, 1, &one, fence));
    while (vkGetEventStatus(device, events[0]) != VK_EVENT_SET)
        usleep(1000);
    return events[1];
}

static void label_first(void)
{
    VkEvent gate = hold_gpu();
    usleep(20000);
    CHECK(vkSetEvent(device, gate));
    await_fence();
}

/* The wait comes after the buffer's last timestamp. */
static void wait_last(void)
{
    VkEvent events[2];
    for (int i = 0; i < 2; i++)
        CHECK(vkCreateEvent(device, INFO(EventCreateInfo, EVENT_CREATE_INFO), NULL, events + i));
    VkCommandBuffer commands = fill_as(primary(0), "before");
    vkCmdSetEvent(commands, events[0], VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT);
    vkCmdWaitEvents(commands, 1, events + 1, VK_PIPELINE_STAGE_HOST_BIT,
                    VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, 0, NULL, 0, NULL, 0, NULL);
    VkSubmitInfo one = batch(BUFFERS(end(commands)));
    CHECK(vkQueueSubmit(queue, 1, &one, fence));
    while (vkGetEventStatus(device, events[0]) != VK_EVENT_SET)
        usleep(1000);
    usleep(20000);
    CHECK(vkSetEvent(device, events[1]));
    await_fence();
}

static void crash(void)
{
    hold_gpu();
    puts("ready");
    fflush(stdout);
    getchar();
    raise(SIGKILL);
}

static void other_submits(void)
{
    VkCommandBuffer commands = primary(SIMULTANEOUS);
    barrier(commands);
    const VkBufferCopy2 *region = INFO(BufferCopy2, BUFFER_COPY_2, .dstOffset = 64, .size = 64);
    vkCmdCopyBuffer2(commands, INFO(CopyBufferInfo2, COPY_BUFFER_INFO_2, .srcBuffer = buffer,
                                    .dstBuffer = buffer, .regionCount = 1, .pRegions = region));
    VkCommandBufferSubmitInfo info =
        *INFO(CommandBufferSubmitInfo, COMMAND_BUFFER_SUBMIT_INFO, .commandBuffer = end(commands));
    CHECK(vkQueueSubmit2(queue, 1,
                         INFO(SubmitInfo2, SUBMIT_INFO_2, .commandBufferInfoCount = 2,
                              .pCommandBufferInfos = (VkCommandBufferSubmitInfo[]){info, info}),
                         fence));
    await_fence();

    VkSubmitInfo grouped = batch(1, &commands);
    const void *group = INFO(DeviceGroupSubmitInfo, DEVICE_GROUP_SUBMIT_INFO,
                             .commandBufferCount = 1, .pCommandBufferDeviceMasks = &(uint32_t){1});
    grouped.pNext =
        INFO(TimelineSemaphoreSubmitInfo, TIMELINE_SEMAPHORE_SUBMIT_INFO, .pNext = group);
    CHECK(vkQueueSubmit(queue, 1, &grouped, NULL));
    CHECK(vkDeviceWaitIdle(device));
}

static void *record_and_submit(void *lock)
{
    make_pool();
    for (int round = 0; round < 3; round++) {
        VkCommandBuffer commands = primary(0);
        for (int i = 0; i < 300; i++)
            fill(commands);
        pthread_mutex_lock(lock);
        run(BUFFERS(end(commands)));
        pthread_mutex_unlock(lock);
    }
    vkDestroyCommandPool(device, pool, NULL);
    return NULL;
}

static void threads(void)
{
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_t ids[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&ids[i], NULL, record_and_submit, &lock);
    for (int i = 0; i < 4; i++)
        pthread_join(ids[i], NULL);
}

/* The GPU is held up for 10 ms in each label. Timestamps of the program's own lie just outside and
 * just inside both its ends. */
static void own_timestamps(void)
{
    VkQueryPool queries;
    VkEvent gate;
    CHECK(vkCreateQueryPool(device,
                            INFO(QueryPoolCreateInfo, QUERY_POOL_CREATE_INFO,
                                 .queryType = VK_QUERY_TYPE_TIMESTAMP, .queryCount = 4),
                            NULL, &queries));
    CHECK(vkCreateEvent(device, INFO(EventCreateInfo, EVENT_CREATE_INFO), NULL, &gate));
    VkPipelineStageFlags bottom = VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT;
    VkCommandBuffer commands = primary(0);
    fill(commands);
    vkCmdResetQueryPool(commands, queries, 0, 4);
    vkCmdWriteTimestamp(commands, bottom, queries, 0);
    label(commands, "timed");
    vkCmdWriteTimestamp(commands, bottom, queries, 1);
    vkCmdWaitEvents(commands, 1, &gate, VK_PIPELINE_STAGE_HOST_BIT, bottom, 0, NULL, 0, NULL, 0,
                    NULL);
    vkCmdWriteTimestamp(commands, bottom, queries, 2);
    end_label(commands);
    vkCmdWriteTimestamp(commands, bottom, queries, 3);
    VkSubmitInfo one = batch(BUFFERS(end(commands)));
    printf("{\"times\": [");
    for (int i = 0; i < 20; i++) {
        uint64_t times[4];
        CHECK(vkQueueSubmit(queue, 1, &one, fence));
        usleep(10000);
        CHECK(vkSetEvent(device, gate));
        await_fence();
        CHECK(vkResetEvent(device, gate));
        CHECK(vkGetQueryPoolResults(device, queries, 0, 4, sizeof times, times, sizeof *times,
                                    VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT));
        printf("%s[%lu, %lu, %lu, %lu]", i ? ", " : "", times[0], times[1], times[2], times[3]);
    }
    printf("]}\n");
    vkDestroyEvent(device, gate, NULL);
    vkDestroyQueryPool(device, queries, NULL);
}

static void until_told(void)
{
    VkCommandBuffer commands = end(pass_as(primary(0), 0, "early"));
    run(BUFFERS(commands));
    puts("ready");
    fflush(stdout);
    while (!poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 10))
        run(BUFFERS(commands));
}

static void abrupt_exit(void)
{
    run(BUFFERS(end(fill_as(primary(0), "last"))));
    exit(0);
}

/* Not valid, but programs do it. */
static void forgotten_device(void)
{
    run(BUFFERS(end(fill_as(primary(0), "last"))));
    vkDestroyInstance(instance, NULL);
    exit(0);
}

static void second_instance(void)
{
    tear_down();
    set_up();
}

int main(int argc, char **argv)
{
#define SCENARIO(function)  \
    {                       \
#function, function \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        SCENARIO(resubmitted),
        SCENARIO(simultaneous),
        SCENARIO(backlog),
        SCENARIO(secondaries),
        SCENARIO(repeated_secondaries),
        SCENARIO(multiview),
        SCENARIO(suspended),
        SCENARIO(labels),
        SCENARIO(bad_labels),
        SCENARIO(names),
        SCENARIO(other_submits),
        SCENARIO(newer_shaders),
        SCENARIO(unknown_before_group),
        SCENARIO(label_first),
        SCENARIO(wait_last),
        SCENARIO(crash),
        SCENARIO(threads),
        SCENARIO(own_timestamps),
        SCENARIO(until_told),
        SCENARIO(abrupt_exit),
        SCENARIO(forgotten_device),
        SCENARIO(second_instance),
    };
    for (size_t i = 0; argc == 2 && i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(argv[1], scenarios[i].name) != 0)
            continue;
        set_up();
        scenarios[i].run();
        print_image();
        tear_down();
        return 0;
    }
    return 2;
}
