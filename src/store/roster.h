/* The live threads, with their names, states and waits. Each chunk opens with them, which is how a
 * thread that has been blocked for an hour keeps its name and stack. All zeros is an empty one. */
#pragma once

#include "store/chunk_builder.h"

struct roster {
    struct map threads; /* By tid. */
};

/* Follows an event that went into the open chunk, where its stack has this id. */
void roster_update(struct roster *roster, const struct event *event, uint32_t stack);

/* Opens `next` with what stands at the end of `previous`. */
void roster_carry(struct roster *roster, const struct chunk_builder *previous,
                  struct chunk_builder *next);

void roster_free(struct roster *roster);
