#include "store/runtime_frames.h"

#include "code/runtimes/runtime.h"

struct naming {
    struct chunk_builder *builder;
    struct intern functions; /* Each is a module's path, a start, a size and a name. */
    VEC(uint32_t) modules;   /* The builder's index of each one's module. */
    struct buffer key;
};

/* A module for each function, because two that had the same address cannot share a table. */
static uint32_t module_for(struct naming *naming, const struct runtime *runtime,
                           struct runtime_function function)
{
    naming->key.count = 0;
    buffer_string(&naming->key, runtime->type->module_path);
    buffer_varint(&naming->key, function.start);
    buffer_varint(&naming->key, function.size);
    buffer_string(&naming->key, function.name);
    uint32_t id = intern_bytes(&naming->functions, naming->key.items, naming->key.count);
    if (id > naming->modules.count) {
        struct module *module = module_new_generated(runtime->type->module_path);
        symbols_add(module->symbols, function.name, strlen(function.name), function.start,
                    function.size, 0);
        vec_push(&naming->modules, chunk_builder_module(naming->builder, module));
        module_release(module);
    }
    free(function.name);
    return naming->modules.items[id - 1];
}

static void name_at(void *context, struct frame *frame, uint64_t time_ns)
{
    struct naming *naming = context;
    if (!frame->module->runtime)
        return;
    struct runtime_function function =
        runtime_name(frame->module->runtime, frame->address, time_ns);
    if (function.name) {
        uint32_t module = module_for(naming, frame->module->runtime, function);
        frame->module = naming->builder->modules.items[module].module;
    }
}

void runtime_frames_name(struct chunk_builder *builder)
{
    vec_each (held, &builder->modules)
        if (held->module->runtime)
            runtime_refresh(held->module->runtime);

    struct naming naming = {.builder = builder};
    bool any_was_reused = false;
    vec_each (frame, &builder->frames) {
        struct runtime *runtime = builder->modules.items[frame->module].module->runtime;
        if (!runtime)
            continue;
        if (runtime->type->is_steady &&
            !runtime->type->is_steady(runtime, frame->address, builder->span)) {
            any_was_reused = true;
            continue;
        }
        struct runtime_function function =
            runtime_name(runtime, frame->address, builder->span.end_ns);
        if (function.name) {
            frame->module = module_for(&naming, runtime, function);
            map_set_number(&builder->modules.items[frame->module].frames, frame->address,
                           (uintptr_t)(frame - builder->frames.items) + 1);
        }
    }
    if (any_was_reused)
        chunk_builder_restack(builder, name_at, &naming);
    intern_free(&naming.functions);
    vec_free(&naming.modules);
    vec_free(&naming.key);
}
