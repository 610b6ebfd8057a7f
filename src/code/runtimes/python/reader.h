/* The recorder's side of walk.h: reads one CPython process from outside. */
#pragma once

#include "code/runtimes/memory.h"
#include "code/runtimes/python/build.h"
#include "code/runtimes/python/walk.h"

/* The last page that was read. */
struct python_page {
    uint64_t address; /* 0 for none. */
    uint8_t bytes[4096];
};

/* Its addresses are those of the process. */
struct python_reader {
    struct runtime *runtime;
    struct python_layout layout;
    struct python_details details;
    struct python_page *page; /* If set, objects that lie close together take one system call. */
};

static inline bool python_fetch(struct python_reader *reader, uint64_t address, void *bytes,
                                uint32_t size)
{
    struct python_page *page = reader->page;
    uint64_t offset = address % sizeof page->bytes, start = address - offset;
    if (!page || offset + size > sizeof page->bytes)
        return runtime_read(reader->runtime, address, bytes, size);
    if (page->address != start)
        page->address =
            runtime_read(reader->runtime, start, page->bytes, sizeof page->bytes) ? start : 0;
    memcpy(bytes, page->bytes + offset, size);
    return page->address && page->address == start;
}

/* The pointer to the newest interpreter is followed by one to the main one, and by the next id. */
static inline bool python_has_made_subinterpreters(struct python_reader *reader)
{
    return (int64_t)python_word(reader, reader->layout.interpreters + 2 * sizeof(uint64_t)) > 1;
}

/* Reads the frame at `*address`, all but its identity, and moves on to its caller. */
static inline bool python_step(struct python_reader *reader, uint64_t *address,
                               struct python_frame *frame)
{
    struct python_object object = {0};
    if (!python_fetch_object(reader, *address, &object, reader->layout.frame_size))
        return false;
    *address = python_decode(&reader->layout, *address, &object, frame);
    return true;
}
