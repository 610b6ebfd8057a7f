/* Sorts a file's records by time. perf empties one CPU's ring after another, and then writes a
 * FINISHED_ROUND record. By the end of a round, every record that is no later than the end of the
 * previous round has arrived, so about two rounds are queued. */
#pragma once

#include "input/perf_data/stream.h"

struct queued_record {
    uint64_t time_ns; /* With 0, it goes ahead of all that is queued. */
    uint64_t serial;
    struct block *block;
    const uint8_t *bytes;
    uint32_t size;
    uint32_t event; /* The caller's. */
};

/* Set the first three fields, and leave the rest zero. */
struct order {
    struct stream *stream;

    /* Gets each batch that is ready, in order. The records last only for the call. */
    void (*deliver)(void *context, const struct queued_record *records, size_t count);
    void *context;

    VEC(struct queued_record) queued;
    uint64_t serial, latest_ns, round_end_ns;
};

/* In a file with no rounds, or huge ones, the older half is delivered whenever 256 MiB are held. */
void order_add(struct order *order, const struct raw_record *record, uint64_t time_ns,
               uint32_t event);
void order_end_round(struct order *order);

/* Delivers the rest, and frees it. */
void order_finish(struct order *order);
