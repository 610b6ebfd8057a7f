/* A list of events that can be amended, and that moves to a scratch file once it is long.
 * All zeros is an empty one. */
#pragma once

#include "analysis/detail_queue.h"

struct spool {
    VEC(struct event) recent;
    uint64_t filed; /* How many earlier ones are in the file. */
    int fd;
    struct detail_queue details;
    bool failed;
    struct error failure;
};

/* Returns its place. An event of type 0 only keeps the place. A replacement keeps the arguments
 * that were there, and must have as many. */
uint64_t spool_append(struct spool *spool, const struct event *event);
void spool_replace(struct spool *spool, uint64_t place, const struct event *event);

/* Any failure so far shows here. */
int spool_replay(struct spool *spool, struct sink sink, struct error *err);
void spool_free(struct spool *spool);
