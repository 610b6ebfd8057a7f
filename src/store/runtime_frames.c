#include "store/runtime_frames.h"

#include "code/runtimes/places.h"

struct naming {
    struct chunk_builder *builder;
    struct intern functions; /* Each is a module's path, a start, a size and a name. */
    VEC(uint32_t) modules;   /* The builder's index of each one's module. */
    struct buffer key;

    struct intern places; /* One more than the index of each in the builder. */
    struct intern paths;  /* Of the modules that hold places. */
    VEC(uint32_t) place_modules;
};

static uint32_t module_for_places(struct naming *naming, const char *path)
{
    uint32_t id = intern_text(&naming->paths, path);
    if (id > naming->place_modules.count) {
        struct module *module = module_new_generated(path);
        vec_push(&naming->place_modules, chunk_builder_module(naming->builder, module));
        vec_last(&naming->builder->modules)->has_places = true;
        module_release(module);
    }
    return naming->place_modules.items[id - 1];
}

/* Places are numbered afresh, so that processes with the same code share them. */
static struct chunk_frame frame_for_place(struct naming *naming, struct runtime *runtime,
                                          uint64_t address)
{
    struct chunk_builder *builder = naming->builder;
    struct place place = runtime_place_at(runtime, address);
    uint32_t module =
        module_for_places(naming, place.file_is_module ? place.file : runtime->type->module_path);
    struct chunk_place stored = {intern_text(&builder->strings, place.file), place.line, place.kind,
                                 place.is_inlined};
    uint32_t numbers[] = {module, stored.file, stored.line, stored.kind, stored.is_inlined};
    naming->key.count = 0;
    buffer_bytes(&naming->key, numbers, sizeof numbers);
    buffer_string(&naming->key, place.name);
    uint32_t index = intern_bytes(&naming->places, naming->key.items, naming->key.count) - 1;
    if (index == builder->places.count) {
        vec_push(&builder->places, stored);
        symbols_add(builder->modules.items[module].module->symbols, place.name, strlen(place.name),
                    index, 1, 0);
    }
    return (struct chunk_frame){index, module};
}

static void move_frame(struct chunk_builder *builder, struct chunk_frame *frame,
                       struct chunk_frame named)
{
    *frame = named;
    map_set_number(&builder->modules.items[named.module].frames, named.address,
                   (uintptr_t)(frame - builder->frames.items) + 1);
}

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
        if (frame->address & PLACE_BIT) {
            move_frame(builder, frame, frame_for_place(&naming, runtime, frame->address));
            continue;
        }
        if (runtime->type->is_steady &&
            !runtime->type->is_steady(runtime, frame->address, builder->span)) {
            any_was_reused = true;
            continue;
        }
        struct runtime_function function =
            runtime_name(runtime, frame->address, builder->span.end_ns);
        if (function.name)
            move_frame(
                builder, frame,
                (struct chunk_frame){frame->address, module_for(&naming, runtime, function)});
    }
    if (any_was_reused)
        chunk_builder_restack(builder, name_at, &naming);
    intern_free(&naming.functions);
    vec_free(&naming.modules);
    vec_free(&naming.key);
    intern_free(&naming.places);
    intern_free(&naming.paths);
    vec_free(&naming.place_modules);
}
