#include "event/clock.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/units.h"

#define BRACKET_ATTEMPTS 5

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

static uint64_t read_system_clock(void *clock)
{
    return clock_now_ns(*(const clockid_t *)clock);
}

struct clock_reader clock_reader_of(const clockid_t *clock)
{
    return (struct clock_reader){read_system_clock, (void *)clock};
}

struct clock_bracket clock_bracket(struct clock_reader outer, struct clock_reader inner)
{
    struct clock_bracket best = {0};
    uint64_t tightest = UINT64_MAX;
    for (int attempt = 0; attempt < BRACKET_ATTEMPTS; attempt++) {
        uint64_t before = outer.read(outer.context), reading = inner.read(inner.context);
        uint64_t width = outer.read(outer.context) - before;
        if (width <= tightest) {
            tightest = width;
            best = (struct clock_bracket){before + width / 2, reading};
        }
    }
    return best;
}

struct clock_pair clock_correlate(clockid_t clock, clockid_t other)
{
    struct clock_bracket best = clock_bracket(clock_reader_of(&clock), clock_reader_of(&other));
    return (struct clock_pair){best.outer, best.inner};
}

bool clock_is_shifted(clockid_t clock)
{
    char offsets[256], seconds[24], nanoseconds[24];
    if (file_read_text(offsets, sizeof offsets, "/proc/self/timens_offsets") < 0)
        return false;
    const char *line = strstr(offsets, clock == CLOCK_BOOTTIME ? "boottime" : "monotonic");
    return line && sscanf(line, "%*s %23s %23s", seconds, nanoseconds) == 2 &&
           (strcmp(seconds, "0") != 0 || strcmp(nanoseconds, "0") != 0);
}
