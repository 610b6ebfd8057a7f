#include "event/clock.h"

#include <string.h>

#include "base/alloc.h"
#include "base/units.h"

static const struct {
    const char *name;
    clockid_t id;
} clocks[] = {
    {"mono", CLOCK_MONOTONIC},
    {"mono_raw", CLOCK_MONOTONIC_RAW},
    {"boot", CLOCK_BOOTTIME},
};

uint64_t clock_now_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

int clock_parse(const char *name, clockid_t *clock, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(clocks); i++) {
        if (strcasecmp(name, clocks[i].name) == 0) {
            *clock = clocks[i].id;
            return 0;
        }
    }
    return error_usage(err, "'%s' is not a clock; choose mono, mono_raw or boot", name);
}

const char *clock_name(clockid_t clock)
{
    for (size_t i = 0; i < COUNT_OF(clocks); i++)
        if (clocks[i].id == clock)
            return clocks[i].name;
    return "unknown";
}

struct clock_pair clock_correlate(clockid_t clock, clockid_t other)
{
    struct clock_pair best = {0};
    uint64_t tightest_ns = UINT64_MAX;
    for (int attempt = 0; attempt < 5; attempt++) {
        uint64_t before_ns = clock_now_ns(clock);
        uint64_t other_ns = clock_now_ns(other);
        uint64_t width_ns = clock_now_ns(clock) - before_ns;
        if (width_ns < tightest_ns) {
            tightest_ns = width_ns;
            best = (struct clock_pair){before_ns + width_ns / 2, other_ns};
        }
    }
    return best;
}
