/* Puts records in time order. perf empties one CPU's ring after another and then marks the end of a
 * round, so all that is no later than the round before has arrived, and two rounds are held. */
#pragma once

#include "input/perf_data/stream.h"

struct held_record {
    uint64_t time_ns; /* With 0 it goes ahead of all that is held. */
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
    void (*deliver)(void *context, const struct held_record *records, size_t count);
    void *context;

    VEC(struct held_record) held;
    uint64_t serial, latest_ns, round_end_ns;
};

/* In a file with no rounds, or huge ones, the older half is delivered whenever 256 MiB are held. */
void order_add(struct order *order, const struct raw_record *record, uint64_t time_ns,
               uint32_t event);
void order_end_round(struct order *order);

/* Delivers the rest, and frees it. */
void order_finish(struct order *order);
