#include "store/generated_frames.h"

#include "code/jit.h"

struct settling {
    struct chunk_builder *builder;
    struct intern functions; /* Each is a start, a size and a name. */
    VEC(uint32_t) modules;   /* The builder's index of each one's module. */
    struct buffer key;
};

/* A module for each function, because two that had the same address cannot share a table. */
static uint32_t module_for(struct settling *settling, struct jit_name function)
{
    settling->key.count = 0;
    buffer_varint(&settling->key, function.start);
    buffer_varint(&settling->key, function.size);
    buffer_string(&settling->key, function.name);
    uint32_t id = intern_bytes(&settling->functions, settling->key.items, settling->key.count);
    if (id > settling->modules.count) {
        struct module *module = module_new_generated();
        symbols_add(module->symbols, function.name, strlen(function.name), function.start,
                    function.size, 0);
        vec_push(&settling->modules, chunk_builder_module(settling->builder, module));
        module_release(module);
    }
    free(function.name);
    return settling->modules.items[id - 1];
}

static void settle_at(void *context, struct frame *frame, uint64_t time_ns)
{
    struct settling *settling = context;
    if (!frame->module->jit)
        return;
    struct jit_name function = jit_name(frame->module->jit, frame->address, time_ns);
    if (function.name) {
        uint32_t module = module_for(settling, function);
        frame->module = settling->builder->modules.items[module].module;
    }
}

void generated_frames_settle(struct chunk_builder *builder)
{
    vec_each (held, &builder->modules)
        if (held->module->jit)
            jit_catch_up(held->module->jit);

    struct settling settling = {.builder = builder};
    bool any_changed_hands = false;
    vec_each (frame, &builder->frames) {
        struct jit *jit = builder->modules.items[frame->module].module->jit;
        if (!jit)
            continue;
        if (!jit_is_steady(jit, frame->address, builder->span.start_ns, builder->span.end_ns)) {
            any_changed_hands = true;
            continue;
        }
        struct jit_name function = jit_name(jit, frame->address, builder->span.end_ns);
        if (function.name) {
            frame->module = module_for(&settling, function);
            map_set_number(&builder->modules.items[frame->module].frames, frame->address,
                           (uintptr_t)(frame - builder->frames.items) + 1);
        }
    }
    if (any_changed_hands)
        chunk_builder_restack(builder, settle_at, &settling);
    intern_free(&settling.functions);
    vec_free(&settling.modules);
    vec_free(&settling.key);
}
