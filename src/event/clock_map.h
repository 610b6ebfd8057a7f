/* Maps a device's tick counter onto the recording's clock, through pairs that were read together.
 * Set `ticks_per_second` and leave the rest zero. */
#pragma once

#include <stdint.h>

#include "base/vec.h"

struct tick_pair {
    uint64_t ticks, time_ns;
};

struct clock_map {
    uint64_t ticks_per_second; /* Nominal. With 0, the rate between the first and last pairs. */
    VEC(struct tick_pair) pairs;
};

/* Ticks are unwrapped, here and below. A pair that is not later than the last on both clocks is
 * ignored. */
void clock_map_add(struct clock_map *map, uint64_t ticks, uint64_t time_ns);

/* Interpolates between the nearest pairs; beyond them it uses the nominal rate. It never goes
 * backwards, and gives 0 if there is no pair. */
uint64_t clock_map_to_ns(const struct clock_map *map, uint64_t ticks);

/* Forgets the pairs that no time from `time_ns` on needs. */
void clock_map_trim(struct clock_map *map, uint64_t time_ns);
void clock_map_free(struct clock_map *map);

/* The value nearest to `near` whose low `bits` bits are those of `ticks`. It is never negative, so
 * start a counter that may be read out of order at 2^bits. */
static inline uint64_t ticks_unwrap(uint64_t ticks, unsigned bits, uint64_t near)
{
    if (bits >= 64)
        return ticks;
    uint64_t period = UINT64_C(1) << bits, ahead = (ticks - near) & (period - 1);
    return ahead < period / 2 || near + ahead < period ? near + ahead : near + ahead - period;
}
