/* The history in memory: a queue of sealed chunks, from which the oldest are dropped.
 * All zeros is an empty one. */
#pragma once

#include "store/chunk.h"

struct window {
    VEC(struct chunk *) chunks; /* In the order they were sealed. */
    size_t size_bytes;
    uint64_t whole_from_ns; /* Nothing at or after this time has been dropped. */
};

/* Takes the reference. */
void window_add(struct window *window, struct chunk *chunk);

/* Drops the chunks that end before `keep_from_ns`, then more until the rest fit. The newest stays.
 */
void window_trim(struct window *window, uint64_t keep_from_ns, size_t limit_bytes);

/* Fills an empty window with references to the chunks that end at or after `from_ns`. */
void window_share(struct window *copy, const struct window *window, uint64_t from_ns);

/* The raw records that go into a file with a window's chunks. */
struct raw_records {
    struct window definitions, blocks; /* The blocks are in the order that they start. */
};

void window_clear(struct window *window);
