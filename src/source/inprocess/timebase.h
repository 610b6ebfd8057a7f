/* Converts the timestamps in rings to the recording's clock, by interpolating between pairs of
 * readings of both clocks. */
#pragma once

#include <time.h>

#include "event/clock_map.h"
#include "source/inprocess/layout.h"

/* One of the rings' clocks. */
struct tick_source {
    uint64_t origin; /* Subtracted from ticks before they reach the map, which undoes a wrap. */
    struct clock_map map;
};

struct timebase {
    clockid_t clock;
    struct tick_source sources[2]; /* By enum ring_clock. */
};

/* The CPU's counter, if the kernel trusts it as a clock source. Otherwise CLOCK_MONOTONIC. */
enum ring_clock timebase_best_clock(void);

void timebase_open(struct timebase *timebase, clockid_t clock);
void timebase_close(struct timebase *timebase);

/* Adds pairs, if the last are not recent, and drops old ones. The source calls it at each drain
 * that has a segment. */
void timebase_update(struct timebase *timebase);

uint64_t timebase_to_ns(const struct timebase *timebase, enum ring_clock clock, uint64_t ticks);

/* A linear form of that conversion, which needs no division. It is valid for `count` ticks from
 * `first`. */
struct tick_line {
    uint64_t first, count;
    uint64_t first_ns, slope; /* In 2^-32 ns for each tick. */
};

struct tick_line timebase_line(const struct timebase *timebase, enum ring_clock clock,
                               uint64_t ticks);

/* Converts with the line, after replacing it if it is not valid for these ticks. Start with zeros.
 */
static inline uint64_t timebase_follow(const struct timebase *timebase, enum ring_clock clock,
                                       struct tick_line *line, uint64_t ticks)
{
    if (ticks - line->first >= line->count)
        *line = timebase_line(timebase, clock, ticks);
    return line->first_ns + ((ticks - line->first) * line->slope >> 32);
}

/* As measured so far. */
double timebase_ticks_per_ns(const struct timebase *timebase, enum ring_clock clock);
