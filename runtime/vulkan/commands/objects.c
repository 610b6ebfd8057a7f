#include "commands/objects.h"

#include <stdio.h>
#include <string.h>

#include "commands/formats.h"
#include "queues/queue.h"

#define OBJECT_NAME_SIZE 96
#define MAX_ATTACHMENTS 9

struct object {
    struct entry entry;
    char name[OBJECT_NAME_SIZE]; /* Under the device's names_lock. */
    uint32_t hash;               /* Of a shader or a pipeline. */
    uint32_t views;              /* Of a pass. */
    uint32_t format_count;
    VkFormat formats[MAX_ATTACHMENTS];
};

static const struct object *find(struct device *device, enum object_kind kind, const void *handle)
{
    return handle ? table_find(&device->objects[kind], HANDLE(handle)) : NULL;
}

static void remember(struct device *device, enum object_kind kind, const void *handle,
                     const struct object *facts)
{
    struct object *object = malloc(sizeof *object);
    if (!object)
        return;
    *object = *facts;
    if (!table_add(&device->objects[kind], &object->entry, HANDLE(handle)))
        free(object);
}

/* Whether the program named it. `name` has OBJECT_NAME_SIZE bytes or more. */
static bool copy_name(struct device *device, const struct object *object, char *name)
{
    if (!object)
        return false;
    pthread_mutex_lock(&device->names_lock);
    memcpy(name, object->name, sizeof object->name);
    pthread_mutex_unlock(&device->names_lock);
    return *name;
}

uint32_t objects_pass_views(struct device *device, VkRenderPass pass)
{
    const struct object *object = find(device, OBJECT_PASS, pass);
    return object ? object->views : QUERIES_PER_BLOCK;
}

void objects_name_pass(struct device *device, const struct pass_target *target, VkPipeline pipeline,
                       char name[MAX_NAME_SIZE])
{
    const struct object *pass = find(device, OBJECT_PASS, target->pass);
    if (copy_name(device, pass, name))
        return;

    char formats[FORMATS_TEXT_SIZE], shaders[OBJECT_NAME_SIZE] = "";
    VkFormat view_formats[COUNT_OF(target->views)];
    for (uint32_t i = 0; i < target->view_count; i++) {
        const struct object *view = find(device, OBJECT_VIEW, target->views[i]);
        view_formats[i] = view ? view->formats[0] : VK_FORMAT_UNDEFINED;
    }
    if (pass)
        formats_text(pass->formats, pass->format_count, formats);
    else
        formats_text(view_formats, target->view_count, formats);
    const struct object *only = find(device, OBJECT_PIPELINE, pipeline);
    if (only && !copy_name(device, only, shaders))
        snprintf(shaders, sizeof shaders, "#%06x", only->hash >> 8);
    snprintf(name, MAX_NAME_SIZE, "pass %ux%u%s%s%s%s", target->size.width, target->size.height,
             *shaders ? " " : "", shaders, *formats ? " " : "", formats);
}

void objects_name_dispatch(struct device *device, VkPipeline pipeline, char name[MAX_NAME_SIZE])
{
    const struct object *object = find(device, OBJECT_PIPELINE, pipeline);
    if (!object)
        snprintf(name, MAX_NAME_SIZE, "dispatch");
    else if (!copy_name(device, object, name))
        snprintf(name, MAX_NAME_SIZE, "dispatch #%06x", object->hash >> 8);
}

static uint32_t mix(uint32_t hash, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size; done += sizeof(uint32_t)) {
        uint32_t word = 0;
        memcpy(&word, (const char *)bytes + done,
               size - done < sizeof word ? size - done : sizeof word);
        hash = (hash ^ word) * 0x9e3779b1;
        hash ^= hash >> 15;
    }
    return hash;
}

static uint32_t hash_code(const struct object *shader, const void *chain)
{
#ifdef VK_EXT_shader_module_identifier
    /* DXVK and vkd3d give only this for a shader that the driver has cached. */
    const VkPipelineShaderStageModuleIdentifierCreateInfoEXT *known = find_in_chain(
        chain, VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_MODULE_IDENTIFIER_CREATE_INFO_EXT);
    if (known && known->identifierSize)
        return mix(0, known->pIdentifier, known->identifierSize);
#endif
    const VkShaderModuleCreateInfo *code =
        find_in_chain(chain, VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
    return shader ? shader->hash : code ? mix(0, code->pCode, code->codeSize) : 0;
}

/* A pipeline goes by the name of its last named shader until it has one of its own. */
static void add_stage(struct device *device, struct object *pipeline,
                      const VkPipelineShaderStageCreateInfo *stage)
{
    const struct object *shader = find(device, OBJECT_SHADER, stage->module);
    uint32_t hash = hash_code(shader, stage->pNext);
    if (stage->pName)
        hash = mix(hash, stage->pName, strlen(stage->pName));
    const VkSpecializationInfo *constants = stage->pSpecializationInfo;
    for (uint32_t i = 0; constants && i < constants->mapEntryCount; i++)
        hash = mix(hash, (const char *)constants->pData + constants->pMapEntries[i].offset,
                   constants->pMapEntries[i].size);
    pipeline->hash = mix(pipeline->hash, &hash, sizeof hash);
    char name[OBJECT_NAME_SIZE];
    if (copy_name(device, shader, name))
        memcpy(pipeline->name, name, sizeof name);
}

/* A pipeline that is made from binaries may leave anything in its stages' modules and code. It is
 * told from the others by the order in which they were made. */
static bool add_binaries(struct device *device, struct object *pipeline, const void *chain)
{
    const VkPipelineBinaryInfoKHR *binaries =
        find_in_chain(chain, VK_STRUCTURE_TYPE_PIPELINE_BINARY_INFO_KHR);
    if (!binaries || !binaries->binaryCount)
        return false;
    uint32_t number = ++device->binary_pipeline_count;
    pipeline->hash = mix(0, &number, sizeof number);
    return true;
}

static VkResult rearview_vkCreateShaderModule(VkDevice handle, const VkShaderModuleCreateInfo *info,
                                              const VkAllocationCallbacks *allocator,
                                              VkShaderModule *made)
{
    struct device *device = device_of(handle);
    VkResult result = device->next.CreateShaderModule(handle, info, allocator, made);
    if (result == VK_SUCCESS)
        remember(device, OBJECT_SHADER, *made,
                 &(struct object){.hash = mix(0, info->pCode, info->codeSize)});
    return result;
}

static VkResult rearview_vkCreateComputePipelines(VkDevice handle, VkPipelineCache cache,
                                                  uint32_t count,
                                                  const VkComputePipelineCreateInfo *infos,
                                                  const VkAllocationCallbacks *allocator,
                                                  VkPipeline *made)
{
    struct device *device = device_of(handle);
    VkResult result =
        device->next.CreateComputePipelines(handle, cache, count, infos, allocator, made);
    for (uint32_t i = 0; result >= 0 && i < count; i++) {
        struct object pipeline = {0};
        if (!made[i])
            continue;
        if (!add_binaries(device, &pipeline, infos[i].pNext))
            add_stage(device, &pipeline, &infos[i].stage);
        remember(device, OBJECT_PIPELINE, made[i], &pipeline);
    }
    return result;
}

/* A part of a pipeline that has no shaders may leave anything in pStages. */
static bool has_stages(const VkGraphicsPipelineCreateInfo *info)
{
    const VkGraphicsPipelineLibraryCreateInfoEXT *part =
        find_in_chain(info->pNext, VK_STRUCTURE_TYPE_GRAPHICS_PIPELINE_LIBRARY_CREATE_INFO_EXT);
    if (part)
        return part->flags & (VK_GRAPHICS_PIPELINE_LIBRARY_PRE_RASTERIZATION_SHADERS_BIT_EXT |
                              VK_GRAPHICS_PIPELINE_LIBRARY_FRAGMENT_SHADER_BIT_EXT);
    const VkPipelineLibraryCreateInfoKHR *linked =
        find_in_chain(info->pNext, VK_STRUCTURE_TYPE_PIPELINE_LIBRARY_CREATE_INFO_KHR);
    return !(info->flags & VK_PIPELINE_CREATE_LIBRARY_BIT_KHR) && !(linked && linked->libraryCount);
}

static void remember_graphics(struct device *device, const VkGraphicsPipelineCreateInfo *info,
                              VkPipeline handle)
{
    struct object pipeline = {0};
    bool has_binaries = add_binaries(device, &pipeline, info->pNext);
    uint32_t stage_count =
        !has_binaries && has_stages(info) && info->pStages ? info->stageCount : 0;
    for (uint32_t i = 0; i < stage_count; i++)
        add_stage(device, &pipeline, &info->pStages[i]);
    const VkPipelineLibraryCreateInfoKHR *linked =
        find_in_chain(info->pNext, VK_STRUCTURE_TYPE_PIPELINE_LIBRARY_CREATE_INFO_KHR);
    for (uint32_t i = 0; linked && i < linked->libraryCount; i++) {
        const struct object *part = find(device, OBJECT_PIPELINE, linked->pLibraries[i]);
        if (part)
            pipeline.hash = mix(pipeline.hash, &part->hash, sizeof part->hash);
    }
    remember(device, OBJECT_PIPELINE, handle, &pipeline);
}

static VkResult rearview_vkCreateGraphicsPipelines(VkDevice handle, VkPipelineCache cache,
                                                   uint32_t count,
                                                   const VkGraphicsPipelineCreateInfo *infos,
                                                   const VkAllocationCallbacks *allocator,
                                                   VkPipeline *made)
{
    struct device *device = device_of(handle);
    VkResult result =
        device->next.CreateGraphicsPipelines(handle, cache, count, infos, allocator, made);
    for (uint32_t i = 0; result >= 0 && i < count; i++)
        if (made[i])
            remember_graphics(device, &infos[i], made[i]);
    return result;
}

static VkResult rearview_vkCreateImageView(VkDevice handle, const VkImageViewCreateInfo *info,
                                           const VkAllocationCallbacks *allocator,
                                           VkImageView *made)
{
    struct device *device = device_of(handle);
    VkResult result = device->next.CreateImageView(handle, info, allocator, made);
    if (result == VK_SUCCESS)
        remember(device, OBJECT_VIEW, *made, &(struct object){.formats = {info->format}});
    return result;
}

static void add_views(struct object *pass, uint32_t mask)
{
    if (count_views(mask) > pass->views)
        pass->views = count_views(mask);
}

static VkResult rearview_vkCreateRenderPass(VkDevice handle, const VkRenderPassCreateInfo *info,
                                            const VkAllocationCallbacks *allocator,
                                            VkRenderPass *made)
{
    struct device *device = device_of(handle);
    VkResult result = device->next.CreateRenderPass(handle, info, allocator, made);
    if (result != VK_SUCCESS)
        return result;
    struct object pass = {.views = 1};
    for (uint32_t i = 0; i < info->attachmentCount && i < MAX_ATTACHMENTS; i++)
        pass.formats[pass.format_count++] = info->pAttachments[i].format;
    const VkRenderPassMultiviewCreateInfo *multiview =
        find_in_chain(info->pNext, VK_STRUCTURE_TYPE_RENDER_PASS_MULTIVIEW_CREATE_INFO);
    for (uint32_t i = 0; multiview && i < multiview->subpassCount; i++)
        add_views(&pass, multiview->pViewMasks[i]);
    remember(device, OBJECT_PASS, *made, &pass);
    return result;
}

static void remember_pass(struct device *device, const VkRenderPassCreateInfo2 *info,
                          VkRenderPass handle)
{
    struct object pass = {.views = 1};
    for (uint32_t i = 0; i < info->attachmentCount && i < MAX_ATTACHMENTS; i++)
        pass.formats[pass.format_count++] = info->pAttachments[i].format;
    for (uint32_t i = 0; i < info->subpassCount; i++)
        add_views(&pass, info->pSubpasses[i].viewMask);
    remember(device, OBJECT_PASS, handle, &pass);
}

#define CREATE_PASS(function)                                                                   \
    static VkResult rearview_vk##function(VkDevice handle, const VkRenderPassCreateInfo2 *info, \
                                          const VkAllocationCallbacks *allocator,               \
                                          VkRenderPass *made)                                   \
    {                                                                                           \
        struct device *device = device_of(handle);                                              \
        VkResult result = device->next.function(handle, info, allocator, made);                 \
        if (result == VK_SUCCESS)                                                               \
            remember_pass(device, info, *made);                                                 \
        return result;                                                                          \
    }
CREATE_PASS(CreateRenderPass2)
CREATE_PASS(CreateRenderPass2KHR)

/* The entry goes first: after the call, another thread may be given the same handle. */
#define DESTROY(type, kind)                                                      \
    static void rearview_vkDestroy##type(VkDevice handle, Vk##type object,       \
                                         const VkAllocationCallbacks *allocator) \
    {                                                                            \
        struct device *device = device_of(handle);                               \
        free(table_remove(&device->objects[kind], HANDLE(object)));              \
        device->next.Destroy##type(handle, object, allocator);                   \
    }
DESTROY(ImageView, OBJECT_VIEW)
DESTROY(RenderPass, OBJECT_PASS)
DESTROY(ShaderModule, OBJECT_SHADER)
DESTROY(Pipeline, OBJECT_PIPELINE)

static void set_name(struct device *device, VkObjectType type, uint64_t handle, const char *name)
{
    static const VkObjectType types[OBJECT_KIND_END] = {
        [OBJECT_VIEW] = VK_OBJECT_TYPE_IMAGE_VIEW,
        [OBJECT_PASS] = VK_OBJECT_TYPE_RENDER_PASS,
        [OBJECT_SHADER] = VK_OBJECT_TYPE_SHADER_MODULE,
        [OBJECT_PIPELINE] = VK_OBJECT_TYPE_PIPELINE,
    };
    for (int kind = 0; kind < OBJECT_KIND_END; kind++) {
        struct object *object =
            types[kind] == type ? table_find(&device->objects[kind], handle) : NULL;
        if (!object)
            continue;
        pthread_mutex_lock(&device->names_lock);
        name_copy(object->name, sizeof object->name, name);
        pthread_mutex_unlock(&device->names_lock);
    }
    for (uint32_t i = 0; type == VK_OBJECT_TYPE_QUEUE && i < device->queues.count; i++) {
        struct queue *queue = device->queues.items[i];
        if (HANDLE(queue->handle) == handle)
            name_copy(queue->name, sizeof queue->name, name);
    }
}

static VkResult rearview_vkSetDebugUtilsObjectNameEXT(VkDevice handle,
                                                      const VkDebugUtilsObjectNameInfoEXT *info)
{
    struct device *device = device_of(handle);
    set_name(device, info->objectType, info->objectHandle, info->pObjectName);
    return device->next.SetDebugUtilsObjectNameEXT(handle, info);
}

static VkResult rearview_vkDebugMarkerSetObjectNameEXT(VkDevice handle,
                                                       const VkDebugMarkerObjectNameInfoEXT *info)
{
    struct device *device = device_of(handle);
    /* The two enumerations agree on the core types. */
    set_name(device, (VkObjectType)info->objectType, info->object, info->pObjectName);
    return device->next.DebugMarkerSetObjectNameEXT(handle, info);
}

/* clang-format off */
const struct hook object_hooks[] = {
    HOOK(CreateImageView) HOOK(DestroyImageView)
    HOOK(CreateRenderPass) HOOK(CreateRenderPass2) HOOK(CreateRenderPass2KHR)
    HOOK(DestroyRenderPass) HOOK(CreateShaderModule) HOOK(DestroyShaderModule)
    HOOK(CreateComputePipelines) HOOK(CreateGraphicsPipelines) HOOK(DestroyPipeline)
    HOOK(SetDebugUtilsObjectNameEXT) HOOK(DebugMarkerSetObjectNameEXT) {0},
};
/* clang-format on */
