#include "code/process/address_space.h"

/* A JIT can make mappings without end, and their removal is never reported. Past this many, those
 * of generated code are joined across the gaps between them. */
#define CROWDED 256

static void append(struct address_space *space, struct mapping mapping, uint64_t start,
                   uint64_t end)
{
    if (start >= end)
        return;
    space->has_trampolines |= mapping.module->trampolines != NULL;
    struct mapping *last = space->count ? vec_last(space) : NULL;
    bool is_near = last && (last->end == start ||
                            (space->count >= CROWDED && !mapping.bias && mapping.module->fd < 0));
    if (is_near && last->module == mapping.module && last->bias == mapping.bias)
        last->end = end;
    else
        vec_push(space, (struct mapping){start, end, mapping.bias, module_retain(mapping.module)});
}

void address_space_map(struct address_space *space, struct mapping mapping)
{
    if (mapping.start >= mapping.end)
        return;
    struct address_space result = {0};
    vec_each (old, space)
        append(&result, *old, old->start, MIN(old->end, mapping.start));
    append(&result, mapping, mapping.start, mapping.end);
    vec_each (old, space)
        append(&result, *old, MAX(old->start, mapping.end), old->end);
    address_space_clear(space);
    *space = result;
}

void address_space_copy(struct address_space *copy, const struct address_space *space)
{
    vec_each (mapping, space)
        append(copy, *mapping, mapping->start, mapping->end);
}

void address_space_clear(struct address_space *space)
{
    vec_each (mapping, space)
        module_release(mapping->module);
    vec_free(space);
}
