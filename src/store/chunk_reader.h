/* Turns a chunk record back into events. The bytes are not trusted. */
#pragma once

#include "base/cursor.h"
#include "event/catalog.h"

struct chunk_reader;

struct chunk_header {
    uint64_t stream;
    struct range span;
};

/* Reads the header off the front of the payload. False if it is malformed. */
bool chunk_read_header(struct cursor *payload, struct chunk_header *header);

/* Unpacks the rest, and adds its names and stacks to the catalog. NULL if it is malformed. */
struct chunk_reader *chunk_reader_new(struct cursor packed, struct range span,
                                      struct catalog *catalog);
void chunk_reader_free(struct chunk_reader *reader);

/* False at the end. Event types from a later version are passed over. Leaves event->thread zero.
 * A sample's arguments and branches last until the next call. */
bool chunk_reader_next(struct chunk_reader *reader, struct event *event);

/* Whether the events ended early because one was malformed. */
bool chunk_reader_failed(const struct chunk_reader *reader);

size_t chunk_reader_memory(const struct chunk_reader *reader);
