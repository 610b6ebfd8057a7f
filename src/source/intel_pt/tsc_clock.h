/* Relates the TSC, in which traces count, to a clock. It reads the two together and does not ask
 * the kernel, whose conversion leads only to perf's own clock and is often absent in a guest. */
#pragma once

#include "event/clock.h"
#include "source/intel_pt/capture.h"

struct tsc_clock {
    clockid_t clock;
    struct clock_map to_time, to_ticks; /* The second has the same pairs, the other way round. */
};

/* Takes a millisecond, to learn the rate. */
void tsc_clock_open(struct tsc_clock *tsc, clockid_t clock);
void tsc_clock_free(struct tsc_clock *tsc);

/* Adds a pair, and returns its time. */
uint64_t tsc_clock_read(struct tsc_clock *tsc);

/* The same, if the last one is getting old. */
void tsc_clock_tick(struct tsc_clock *tsc, uint64_t now_ns);

/* The straight line that fits the pairs so far. */
struct tsc_conversion tsc_clock_conversion(const struct tsc_clock *tsc);

/* What that line gives for the moment at which the clock read `time_ns`. */
uint64_t tsc_clock_to_line(const struct tsc_clock *tsc, struct tsc_conversion line,
                           uint64_t time_ns);
