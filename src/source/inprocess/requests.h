/* Passes on the markers and snapshots that programs ask for through their rings. They cost far more
 * than other events, so their rate is limited. */
#pragma once

#include "source/inprocess/ring_reader.h"

struct mark_request {
    uint64_t time_ns, order;
    char *text;
};

/* Set the host, and leave the rest zero. */
struct requests {
    const struct source_host *host;
    VEC(struct mark_request) marks; /* Of this drain. */
    uint64_t marks_paid_until_ns, refused_marks;
    bool wants_snapshot;
    uint64_t snapshot_count, snapshot_ns;
};

void requests_mark(struct requests *requests, const char *text, uint64_t time_ns);

/* After every ring has been drained, so that markers are numbered by time. */
void requests_serve(struct requests *requests, const struct ring_drain *drain);
void requests_free(struct requests *requests);
