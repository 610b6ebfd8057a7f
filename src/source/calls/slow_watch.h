/* Reports one thread's spans for --on-slow. The call tracer times those calls itself, and writes
 * beside its ring the start of the open one, and the last few that were slow. */
#pragma once

#include "source/calls/layout.h"
#include "source/inprocess/ring_reader.h"

/* Set the first two, and leave the rest zero. */
struct slow_watch {
    const struct ring_host *host;
    const struct ring_view *ring;
    uint64_t slow_count; /* Of the finished calls that have been read. */
    struct {
        struct span span;
        uint64_t start;       /* Of the span's call, in ticks. */
        uint64_t settled;     /* The start of the last call that needs no more checking. */
        uint64_t call_count;  /* As last passed on. */
        uint64_t vanished_ns; /* When that call was found gone, with its end not yet written. */
    } triggers[MAX_TRIGGERS];
};

/* Returns whether a timed call is open that has filled enough of the ring to be at risk. */
bool slow_watch_check(struct slow_watch *watch, uint64_t now_ns);

/* The thread has gone, and its timed calls with it. */
void slow_watch_cut(struct slow_watch *watch, uint64_t time_ns);
