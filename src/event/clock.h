/* The clocks that a recording can be on. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "base/error.h"

uint64_t clock_now_ns(clockid_t clock);

/* By the names that --clock takes. */
int clock_parse(const char *name, clockid_t *clock, struct error *err);
const char *clock_name(clockid_t clock);

/* One instant on two clocks. */
struct clock_pair {
    uint64_t time_ns, other_ns;
};

/* Reads a clock of any kind, in its own unit. */
struct clock_reader {
    uint64_t (*read)(void *context);
    void *context;
};

/* For one of the system's clocks, which must outlast it. */
struct clock_reader clock_reader_of(const clockid_t *clock);

struct clock_bracket {
    uint64_t outer, inner;
};

/* Reads two clocks at nearly one instant. It reads `inner` between two reads of `outer`, several
 * times, and keeps the attempt that took least time. */
struct clock_bracket clock_bracket(struct clock_reader outer, struct clock_reader inner);

struct clock_pair clock_correlate(clockid_t clock, clockid_t other);

static inline uint64_t clock_to_other(struct clock_pair pair, uint64_t time_ns)
{
    return time_ns - pair.time_ns + pair.other_ns;
}

/* Whether a time namespace shifts the clock for this process. */
bool clock_is_shifted(clockid_t clock);
