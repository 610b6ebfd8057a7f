/* Writes the records of source/inprocess/layout.h into one ring. It never waits: what does not fit
 * is dropped and counted. All zeros is a writer with no ring. */
#pragma once

#include <stddef.h>

#include "rearview/trace.h"
#include "trace/segment.h"

struct writer {
    struct ring ring;
    uint64_t head;
    uint64_t limit; /* The bytes up to here are free, and in one piece. */

    /* Since the last record that fitted. */
    bool has_dropped;
    uint64_t dropped_at;
    struct ring_overflow overflow;
};

struct slice_detail {
    const char *name;
    const struct rearview_arg *args;
    size_t arg_count;
    uint64_t flow_out, flow_in; /* From rearview_new_flow(), or 0. */
};

/* The size is REARVIEW_RING_SIZE's, if the environment has that. */
void writer_configure(void);
bool writer_open(struct writer *writer, struct ring_request request);
void writer_close(struct writer *writer);

/* What follows a record: some bytes and then a text, of which either may be NULL; or a detail. */
struct payload {
    const void *bytes;
    size_t size;
    const char *text;
    const struct slice_detail *detail;
};

/* `extra` is filled in here. */
void writer_put(struct writer *writer, struct ring_record record, const struct payload *payload);

static inline bool writer_has_room(const struct writer *writer, size_t size)
{
    return writer->head + size <= writer->limit;
}

static inline void *writer_next(const struct writer *writer)
{
    return writer->ring.bytes + (writer->head & (writer->ring.size - 1));
}

static inline void writer_commit(struct writer *writer, size_t size)
{
    writer->head += size;
    atomic_store_explicit(&writer->ring.header->head, writer->head, memory_order_release);
}
