/* The recorder's side of walk.h: reads one CPython process from outside. */
#pragma once

#include "code/runtimes/memory.h"
#include "code/runtimes/python/build.h"
#include "code/runtimes/python/walk.h"

/* Its addresses are those of the process. */
struct python_reader {
    struct runtime *runtime;
    struct python_layout layout;
    struct python_details details;
};

static inline bool python_fetch(struct python_reader *reader, uint64_t address, void *bytes,
                                uint32_t size)
{
    return runtime_read(reader->runtime, address, bytes, size);
}
