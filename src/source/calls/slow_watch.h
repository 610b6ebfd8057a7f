/* Fires --on-slow for one thread, from what the program notes of the calls that it times. */
#pragma once

#include "source/calls/layout.h"
#include "source/inprocess/stopwatch.h"

struct slow_watch {
    const struct ring_host *host;
    const struct ring_view *ring;
    uint64_t slow_count; /* Of the finished calls that have been looked at. */
    struct {
        struct stopwatch stopwatch;
        uint64_t start;       /* Of the call that it runs for, in ticks. */
        uint64_t settled;     /* The start of the last call that needs no more looks. */
        uint64_t vanished_ns; /* When that call was found gone, with no word of its end. */
    } triggers[MAX_TRIGGERS];
};

void slow_watch_init(struct slow_watch *watch, const struct ring_host *host,
                     const struct ring_view *ring, pid_t pid);

/* Returns whether a timed call is open that has filled enough of the ring to be at risk. */
bool slow_watch_check(struct slow_watch *watch, uint64_t now_ns);

/* The thread has gone, and its timed calls with it. */
void slow_watch_cut(struct slow_watch *watch, uint64_t time_ns);
