/* The latest value of each of a process's counters. One that was set before the history begins
 * still has that value, so it is stated again where a snapshot begins. */
#pragma once

#include "source/inprocess/ring_reader.h"

/* Set the first two, and leave the rest zero. */
struct counter_values {
    const struct ring_host *host;
    const struct segment_view *segment;

    struct map values; /* By a hash of the name. */
    bool was_frozen;
};

/* `bits` are those of a double. */
void counter_values_set(struct counter_values *counters, const char *name, uint64_t time_ns,
                        uint64_t bits);

/* After all the rings have been drained. */
void counter_values_settle(struct counter_values *counters, const struct ring_drain *drain);
void counter_values_free(struct counter_values *counters);
