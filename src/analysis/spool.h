/* A list of events that can be amended, and that moves to a scratch file once it is long.
 * All zeros is an empty one. */
#pragma once

#include "analysis/detail_queue.h"

/* Events in the file: first those that may yet be replaced, whole, and then the rest, packed. */
struct spool_batch {
    uint64_t offset, size;
    VEC(struct { uint16_t index; }) unfinished; /* In order. */
};

struct spool {
    VEC(struct event) recent;
    VEC(bool) is_finished; /* For each of those. */
    VEC(struct spool_batch) batches;
    struct buffer bytes;
    uint64_t filed; /* How many earlier ones are in the file. */
    int fd;
    struct detail_queue details;
    bool failed;
    struct error failure;
};

/* Returns its place. An event of type 0 only keeps the place. It, or a slice, can be replaced once.
 * A replacement keeps the arguments that were there, and must have as many. */
uint64_t spool_append(struct spool *spool, const struct event *event);
void spool_replace(struct spool *spool, uint64_t place, const struct event *event);

/* Any failure so far shows here. */
int spool_replay(struct spool *spool, struct sink sink, struct error *err);
void spool_free(struct spool *spool);
