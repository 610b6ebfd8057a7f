/* Passes on the markers and snapshots that programs ask for through their rings. They cost far more
 * than other events, so their rate is limited. */
#pragma once

#include "source/inprocess/ring_reader.h"

struct requests {
    const struct ring_host *host;
    uint64_t resident_bytes; /* For tracepoints.c: the sizes of the rings that keep their pages. */
    VEC(struct mark_request) marks; /* Of this drain. */
    uint64_t marks_paid_until_ns, refused_marks;
    bool wants_snapshot;
    uint64_t snapshot_count, snapshot_ns;
};

void requests_mark(struct requests *requests, const char *text, uint64_t time_ns);

/* These are the tracepoint reader's `open`, `after_segments` and `close`, and their state is a
 * struct requests. Serving waits for every ring, so that markers are numbered by time. */
void *requests_open(struct ring_host *host);
void requests_serve(void *state, const struct ring_drain *drain);
void requests_close(void *state);
