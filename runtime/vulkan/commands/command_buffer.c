#include "commands/command_buffer.h"

#include "commands/objects.h"
#include "loss.h"

struct command_pool {
    struct entry entry;
    const struct family *family;
    bool is_protected;
    struct command_buffer *buffers;
};

struct command_buffer *command_buffer_find(struct device *device, VkCommandBuffer handle)
{
    struct command_buffer *buffer = table_find(&device->command_buffers, HANDLE(handle));
    return buffer && buffer->log ? buffer : NULL;
}

static const char *why_no_timestamp(const struct command_buffer *buffer)
{
    const struct recording *now = &buffer->now;
    if (now->loss)
        return now->loss;
    return now->in_pass && now->takes_only_secondaries ? LOSS_SECONDARY_CONTENTS : NULL;
}

static void stamp(struct command_buffer *buffer, struct mark *mark)
{
    const struct device_functions *next = &buffer->device->next;
    if ((mark->loss = why_no_timestamp(buffer)))
        return;
    /* A reset is not allowed within a pass. */
    if (buffer->log->resets_itself && buffer->now.in_pass) {
        mark->loss = LOSS_SHARED_PASS;
        return;
    }
    uint32_t count = buffer->now.in_pass ? buffer->now.views : 1;
    struct query query = queries_take(buffer->device, &buffer->log->blocks, count);
    if (!query.pool) {
        mark->loss = LOSS_MEMORY;
        return;
    }
    if (buffer->log->resets_itself)
        next->CmdResetQueryPool(buffer->handle, query.pool, query.index, 1);
    VkPipelineStageFlagBits stage = mark->kind == MARK_WORK_BEGIN
                                        ? VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT
                                        : VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT;
    next->CmdWriteTimestamp(buffer->handle, stage, query.pool, query.index);
    mark->query = query;
}

void command_buffer_mark(struct command_buffer *buffer, struct mark mark, const char *name)
{
    if (!buffer)
        return;
    struct command_log *log = buffer->log;
    struct recording *now = &buffer->now;
    log->last_query = (struct query){0};
    if (mark.kind == MARK_WORK_BEGIN) {
        now->has_work = true;
        now->is_suspended = false;
    }
    if (!list_reserve(&log->marks, 1)) {
        log->missing++;
        return;
    }
    /* A timestamp is not allowed between the parts of a pass. Only a label can come there, and with
     * no work since the last timestamp, that one is as good. */
    if (now->has_work && !now->is_suspended)
        stamp(buffer, &mark);
    else
        mark.loss = now->loss;
    if (mark.kind != MARK_WORK_BEGIN && !now->in_pass && other_commands_are_seen(buffer->device))
        log->last_query = mark.query;
    mark.name = command_log_add_name(log, name);
    log->marks.items[log->marks.count++] = mark;
}

void command_buffer_note_action(struct command_buffer *buffer)
{
    if (!buffer)
        return;
    buffer->log->last_query = (struct query){0};
    if (buffer->now.has_work)
        return;
    buffer->now.has_work = true;
    /* The labels so far have no timestamps. The later ones take their time from the first. */
    for (uint32_t i = 0; i < buffer->log->marks.count; i++) {
        struct mark *mark = &buffer->log->marks.items[i];
        if (mark->kind != MARK_CALL) {
            stamp(buffer, mark);
            return;
        }
    }
}

void command_buffer_resume(struct command_buffer *buffer)
{
    struct recording *now = &buffer->now;
    buffer->log->last_query = (struct query){0};
    if (!now->has_work) {
        buffer->log->resumes = true;
        /* Two runs could be parts of one chain of passes, with no place for a reset between. */
        if (buffer->log->is_simultaneous && !buffer->log->resets_itself)
            now->loss = now->loss ?: LOSS_SHARED_PASS;
    }
    now->has_work = true;
    now->is_suspended = false;
}

static void forget_recording(struct command_buffer *buffer)
{
    command_log_release(buffer->log);
    buffer->log = NULL;
}

static void free_buffer(void *buffer)
{
    forget_recording(buffer);
    free(buffer);
}

void command_buffers_free(struct device *device)
{
    table_free(&device->command_buffers, free_buffer);
    table_free(&device->pools, free);
}

static VkResult rearview_vkCreateCommandPool(VkDevice handle, const VkCommandPoolCreateInfo *info,
                                             const VkAllocationCallbacks *allocator,
                                             VkCommandPool *made)
{
    struct device *device = device_of(handle);
    VkResult result = device->next.CreateCommandPool(handle, info, allocator, made);
    struct command_pool *pool = result == VK_SUCCESS ? calloc(1, sizeof *pool) : NULL;
    if (!pool)
        return result;
    pool->family = device_family(device, info->queueFamilyIndex);
    pool->is_protected = info->flags & VK_COMMAND_POOL_CREATE_PROTECTED_BIT;
    if (!table_add(&device->pools, &pool->entry, HANDLE(*made)))
        free(pool);
    return result;
}

static VkResult rearview_vkResetCommandPool(VkDevice handle, VkCommandPool pool_handle,
                                            VkCommandPoolResetFlags flags)
{
    struct device *device = device_of(handle);
    struct command_pool *pool = table_find(&device->pools, HANDLE(pool_handle));
    for (struct command_buffer *each = pool ? pool->buffers : NULL; each; each = each->next)
        forget_recording(each);
    return device->next.ResetCommandPool(handle, pool_handle, flags);
}

static void rearview_vkDestroyCommandPool(VkDevice handle, VkCommandPool pool_handle,
                                          const VkAllocationCallbacks *allocator)
{
    struct device *device = device_of(handle);
    struct command_pool *pool = table_remove(&device->pools, HANDLE(pool_handle));
    for (struct command_buffer *each = pool ? pool->buffers : NULL, *next; each; each = next) {
        next = each->next;
        table_remove(&device->command_buffers, each->entry.handle);
        free_buffer(each);
    }
    free(pool);
    device->next.DestroyCommandPool(handle, pool_handle, allocator);
}

static VkResult rearview_vkAllocateCommandBuffers(VkDevice handle,
                                                  const VkCommandBufferAllocateInfo *info,
                                                  VkCommandBuffer *made)
{
    struct device *device = device_of(handle);
    VkResult result = device->next.AllocateCommandBuffers(handle, info, made);
    struct command_pool *pool = table_find(&device->pools, HANDLE(info->commandPool));
    for (uint32_t i = 0; pool && result == VK_SUCCESS && i < info->commandBufferCount; i++) {
        struct command_buffer *buffer = calloc(1, sizeof *buffer);
        if (!buffer || !table_add(&device->command_buffers, &buffer->entry, HANDLE(made[i]))) {
            free(buffer);
            break;
        }
        buffer->handle = made[i];
        buffer->device = device;
        buffer->pool = pool;
        buffer->is_secondary = info->level == VK_COMMAND_BUFFER_LEVEL_SECONDARY;
        buffer->link = &pool->buffers;
        if ((buffer->next = pool->buffers))
            buffer->next->link = &buffer->next;
        pool->buffers = buffer;
    }
    return result;
}

static void rearview_vkFreeCommandBuffers(VkDevice handle, VkCommandPool pool, uint32_t count,
                                          const VkCommandBuffer *handles)
{
    struct device *device = device_of(handle);
    for (uint32_t i = 0; i < count; i++) {
        struct command_buffer *buffer = table_remove(&device->command_buffers, HANDLE(handles[i]));
        if (!buffer)
            continue;
        if ((*buffer->link = buffer->next))
            buffer->next->link = buffer->link;
        free_buffer(buffer);
    }
    device->next.FreeCommandBuffers(handle, pool, count, handles);
}

static VkResult rearview_vkResetCommandBuffer(VkCommandBuffer handle,
                                              VkCommandBufferResetFlags flags)
{
    struct device *device = device_of(handle);
    struct command_buffer *buffer = command_buffer_find(device, handle);
    if (buffer)
        forget_recording(buffer);
    return device->next.ResetCommandBuffer(handle, flags);
}

static uint32_t inherited_views(struct device *device, const VkCommandBufferInheritanceInfo *info)
{
    if (info->renderPass)
        return objects_pass_views(device, info->renderPass);
    const VkCommandBufferInheritanceRenderingInfo *rendering =
        find_in_chain(info->pNext, VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_RENDERING_INFO);
    return rendering ? count_views(rendering->viewMask) : QUERIES_PER_BLOCK;
}

static void start_recording(struct command_buffer *buffer, const VkCommandBufferBeginInfo *info)
{
    struct command_log *log = buffer->log;
    struct recording *now = &buffer->now;
    const struct family *family = buffer->pool->family;
    *now = (struct recording){.loss = buffer->pool->is_protected ? LOSS_PROTECTED : family->loss};
    log->is_simultaneous = info->flags & VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT;
    /* A primary may run such a secondary twice, and a submission cannot come between the runs. */
    log->resets_itself = log->is_simultaneous && buffer->is_secondary;
    /* Two queues would race for the same queries, and making one wait could deadlock. */
    if (log->is_simultaneous && family->queue_count > 1)
        now->loss = now->loss ?: LOSS_SHARED_QUEUES;
    if (buffer->is_secondary && info->flags & VK_COMMAND_BUFFER_USAGE_RENDER_PASS_CONTINUE_BIT) {
        now->has_work = now->in_pass = true;
        now->views = inherited_views(buffer->device, info->pInheritanceInfo);
    }
}

static VkResult rearview_vkBeginCommandBuffer(VkCommandBuffer handle,
                                              const VkCommandBufferBeginInfo *info)
{
    struct device *device = device_of(handle);
    struct command_buffer *buffer = table_find(&device->command_buffers, HANDLE(handle));
    if (buffer) {
        forget_recording(buffer);
        if ((buffer->log = command_log_new(device)))
            start_recording(buffer, info);
    }
    return device->next.BeginCommandBuffer(handle, info);
}

static void bind_graphics(struct recording *now, VkPipeline pipeline)
{
    now->graphics_count += now->graphics != pipeline;
    now->graphics = pipeline;
}

static void follow_call(struct command_buffer *caller, const struct command_buffer *callee)
{
    struct command_log *log = caller->log;
    struct recording *now = &caller->now;
    log->last_query = (struct query){0};
    if (!callee || !list_reserve(&log->marks, 1)) {
        log->missing++;
        now->loss = now->loss ?: LOSS_MEMORY; /* It may have suspended a pass. */
        return;
    }
    log->marks.items[log->marks.count++] =
        (struct mark){.kind = MARK_CALL, .callee = command_log_retain(callee->log)};
    if (now->in_pass) {
        if (callee->now.graphics_count == 1)
            bind_graphics(now, callee->now.graphics);
        else
            now->graphics_count += callee->now.graphics_count;
    } else if (callee->now.has_work) {
        if (callee->log->resumes)
            command_buffer_resume(caller);
        now->has_work = true;
        now->is_suspended = callee->now.is_suspended;
    }
}

static void rearview_vkCmdExecuteCommands(VkCommandBuffer handle, uint32_t count,
                                          const VkCommandBuffer *callees)
{
    struct device *device = device_of(handle);
    struct command_buffer *caller = command_buffer_find(device, handle);
    for (uint32_t i = 0; caller && i < count; i++)
        follow_call(caller, command_buffer_find(device, callees[i]));
    device->next.CmdExecuteCommands(handle, count, callees);
}

static void rearview_vkCmdBindPipeline(VkCommandBuffer handle, VkPipelineBindPoint point,
                                       VkPipeline pipeline)
{
    struct device *device = device_of(handle);
    struct command_buffer *buffer = command_buffer_find(device, handle);
    if (buffer && point == VK_PIPELINE_BIND_POINT_COMPUTE)
        buffer->now.compute = pipeline;
    if (buffer && point == VK_PIPELINE_BIND_POINT_GRAPHICS)
        bind_graphics(&buffer->now, pipeline);
    device->next.CmdBindPipeline(handle, point, pipeline);
}

/* Shader objects take the place of the pipeline, and so its name no longer applies. */
static void rearview_vkCmdBindShadersEXT(VkCommandBuffer handle, uint32_t count,
                                         const VkShaderStageFlagBits *stages,
                                         const VkShaderEXT *shaders)
{
    struct device *device = device_of(handle);
    struct command_buffer *buffer = command_buffer_find(device, handle);
    for (uint32_t i = 0; buffer && i < count; i++) {
        if (stages[i] == VK_SHADER_STAGE_COMPUTE_BIT) {
            buffer->now.compute = VK_NULL_HANDLE;
        } else {
            buffer->now.graphics = VK_NULL_HANDLE;
            buffer->now.graphics_count++;
        }
    }
    device->next.CmdBindShadersEXT(handle, count, stages, shaders);
}

/* clang-format off */
const struct hook command_buffer_hooks[] = {
    HOOK(CreateCommandPool) HOOK(ResetCommandPool) HOOK(DestroyCommandPool)
    HOOK(AllocateCommandBuffers) HOOK(FreeCommandBuffers) HOOK(ResetCommandBuffer)
    HOOK(BeginCommandBuffer) HOOK(CmdExecuteCommands) HOOK(CmdBindPipeline)
    HOOK(CmdBindShadersEXT) {0},
};
/* clang-format on */
