/* Cuts the data of a perf.data file into records, and unpacks the compressed ones. Records are read
 * into large blocks, which are counted by reference, so that a queued record is never copied. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "event/quota.h"

struct stream;
struct block;

struct raw_record {
    uint32_t type;
    struct cursor bytes; /* With its header. They last until the next record, unless retained. */
    struct block *block;
};

enum stream_state { STREAM_SOUND, STREAM_CUT, STREAM_DAMAGED };

#define STREAM_TO_END UINT64_MAX

/* Reads `size` bytes from where the file stands. Release every block before freeing it. It ends
 * early once the quota is exceeded. */
struct stream *stream_new(FILE *file, uint64_t size, struct quota *quota);
void stream_free(struct stream *stream);

/* False at the end, or at the first thing that is not a record. */
bool stream_next(struct stream *stream, struct raw_record *record);
enum stream_state stream_state(const struct stream *stream);

/* Consumes data that follows a record without being counted in its size. `kept` may be NULL. */
void stream_take_payload(struct stream *stream, uint64_t size, struct buffer *kept);

void block_retain(struct block *block);
void stream_release(struct stream *stream, struct block *block);

/* The size of the blocks that are in use. */
size_t stream_memory(const struct stream *stream);
