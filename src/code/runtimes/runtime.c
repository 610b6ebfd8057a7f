#include "code/runtimes/runtime.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/file.h"
#include "code/runtimes/places.h"

struct runtime *runtime_new(const struct runtime_type *type, struct note_queue *notes)
{
    struct runtime *runtime = must_calloc(1, type->size);
    runtime->type = type;
    runtime->module = module_new(ANONYMOUS_PATH, -1);
    runtime->module->runtime = runtime;
    runtime->memory_fd = -1;
    runtime->places = places_new();
    runtime->notes = notes ? note_queue_retain(notes) : NULL;
    return runtime;
}

void runtime_free(struct runtime *runtime)
{
    if (!runtime)
        return;
    if (runtime->type->close)
        runtime->type->close(runtime);
    file_close(&runtime->memory_fd);
    places_free(runtime->places);
    note_queue_release(runtime->notes);
    free(runtime);
}

void runtime_note(struct runtime *runtime, const char *format, ...)
{
    if (!runtime->notes || atomic_exchange(&runtime->has_noted, true))
        return;
    char text[512];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    note_queue_add(runtime->notes, text);
}

struct runtime_function runtime_name(struct runtime *runtime, uint64_t address, uint64_t time_ns)
{
    if (address & PLACE_BIT)
        return (struct runtime_function){address, 1,
                                         must_strdup(runtime_place_at(runtime, address).name)};
    return runtime->type->name ? runtime->type->name(runtime, address, time_ns)
                               : (struct runtime_function){0};
}
