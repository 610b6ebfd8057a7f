#include "source/intel_pt/tsc_clock.h"

#include <unistd.h>
#include <x86intrin.h>

#include "base/units.h"

/* NTP bends the clock, and a switch must be placed in a trace to well within a microsecond. */
#define PAIR_INTERVAL_NS (100 * MILLISECOND)
#define MAX_PAIRS 4096

/* A TSC that goes back by more has started again: its bits ran out, or the machine slept. */
#define LARGEST_SKEW (UINT64_C(1) << 30)

static uint64_t read_ticks(void *unused)
{
    (void)unused;
    _mm_lfence();
    uint64_t ticks = __rdtsc();
    _mm_lfence();
    return ticks;
}

/* Drops every other pair of the older half. */
static void thin_out(struct clock_map *map)
{
    size_t kept = 0;
    for (size_t i = 0; i < map->pairs.count; i++)
        if (i % 2 == 0 || i >= map->pairs.count / 2)
            map->pairs.items[kept++] = map->pairs.items[i];
    map->pairs.count = kept;
}

static struct tick_pair read_pair(clockid_t clock)
{
    struct clock_bracket best =
        clock_bracket((struct clock_reader){read_ticks, NULL}, clock_reader_of(&clock));
    return (struct tick_pair){best.outer & PT_TSC_MASK, best.inner};
}

static void add_pair(struct tsc_clock *tsc, struct tick_pair pair)
{
    if (tsc->to_time.pairs.count &&
        minus(vec_last(&tsc->to_time.pairs)->ticks, pair.ticks) > LARGEST_SKEW)
        tsc->to_time.pairs.count = tsc->to_ticks.pairs.count = 0;
    if (tsc->to_time.pairs.count == MAX_PAIRS) {
        thin_out(&tsc->to_time);
        thin_out(&tsc->to_ticks);
    }
    clock_map_add(&tsc->to_time, pair.ticks, pair.time_ns);
    clock_map_add(&tsc->to_ticks, pair.time_ns, pair.ticks);
}

uint64_t tsc_clock_read(struct tsc_clock *tsc)
{
    struct tick_pair pair = read_pair(tsc->clock);
    add_pair(tsc, pair);
    if (tsc->to_time.pairs.count == 1) {
        usleep(1000);
        add_pair(tsc, pair = read_pair(tsc->clock));
    }
    return pair.time_ns;
}

void tsc_clock_open(struct tsc_clock *tsc, clockid_t clock)
{
    *tsc = (struct tsc_clock){.clock = clock};
    tsc_clock_read(tsc);
}

void tsc_clock_free(struct tsc_clock *tsc)
{
    clock_map_free(&tsc->to_time);
    clock_map_free(&tsc->to_ticks);
}

void tsc_clock_tick(struct tsc_clock *tsc, uint64_t now_ns)
{
    if (minus(now_ns, vec_last(&tsc->to_time.pairs)->time_ns) >= PAIR_INTERVAL_NS)
        tsc_clock_read(tsc);
}

struct tsc_conversion tsc_clock_conversion(const struct tsc_clock *tsc)
{
    const struct tick_pair *first = tsc->to_time.pairs.items, *last = vec_last(&tsc->to_time.pairs);
    struct tsc_conversion line = {.shift = 31};
    unsigned __int128 mult = ((unsigned __int128)(last->time_ns - first->time_ns) << line.shift) /
                             MAX(last->ticks - first->ticks, 1);
    for (; mult > UINT32_MAX && line.shift; mult /= 2)
        line.shift--;
    line.mult = MAX((uint32_t)mult, 1);
    line.zero = last->time_ns - tsc_to_perf_ns(line, last->ticks);
    return line;
}

uint64_t tsc_clock_to_line(const struct tsc_clock *tsc, struct tsc_conversion line,
                           uint64_t time_ns)
{
    return tsc_to_perf_ns(line, clock_map_to_ns(&tsc->to_ticks, time_ns));
}
