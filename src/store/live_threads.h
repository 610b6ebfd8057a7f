/* The name, state and wait of every live thread. Each chunk begins with events that repeat
 * them, so a thread that has been blocked for an hour keeps its name and stack when the older
 * chunks are dropped. They are kept in a map by tid, which starts as all zeros. */
#pragma once

#include "store/chunk_builder.h"

/* Call this for each event that is added to the open chunk. `stack` is its stack's id there. */
void live_threads_update(struct map *live, const struct event *event, uint32_t stack);

/* Adds to `next` the events that describe each thread as it is at the end of `previous`. */
void live_threads_carry(struct map *live, const struct chunk_builder *previous,
                        struct chunk_builder *next);

void live_threads_free(struct map *live);
