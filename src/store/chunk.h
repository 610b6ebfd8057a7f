/* A sealed chunk is one finished record of an .rv file. It holds its events with all their names,
 * compressed, and refers to nothing else. It never changes, so the window and snapshots share it.
 * It is counted by reference, and any thread may use it. */
#pragma once

#include <stdatomic.h>

#include "store/chunk_builder.h"

struct chunk {
    atomic_uint references;
    struct range span;
    size_t size;
    uint8_t record[];
};

/* Names the frames and compresses. Symbol tables may have to be loaded, so this can be slow.
 * Afterwards the builder can only be freed. */
struct chunk *chunk_seal(struct chunk_builder *builder);

/* A record of any type, with no span. */
struct chunk *chunk_from_payload(enum rv_record type, const struct buffer *payload);

struct chunk *chunk_retain(struct chunk *chunk);
void chunk_release(struct chunk *chunk);
