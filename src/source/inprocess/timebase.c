#include "source/inprocess/timebase.h"

#include "base/file.h"
#include "base/units.h"
#include "event/clock.h"

#define PAIR_GAP_NS MILLISECOND

/* GPU events can be this late. */
#define KEPT_NS (30 * SECOND)

/* Keeps a line's product within 64 bits, and its rounding within a nanosecond or two. */
#define LONGEST_LINE_NS (100 * MILLISECOND)

/* Leaves room below the first pair. */
#define FIRST_TICKS (UINT64_C(1) << 62)

enum ring_clock timebase_best_clock(void)
{
    char names[512] = " ";
    file_read_text(names + 1, sizeof names - 1,
                   "/sys/devices/system/clocksource/clocksource0/available_clocksource");
    return HAS_COUNTER && (strstr(names, " tsc ") || strstr(names, " arch_sys_counter "))
               ? RING_CLOCK_COUNTER
               : RING_CLOCK_MONOTONIC;
}

static uint64_t read_ticks(void *clock)
{
    return *(enum ring_clock *)clock == RING_CLOCK_COUNTER ? read_counter()
                                                           : clock_now_ns(CLOCK_MONOTONIC);
}

static bool is_identity(const struct timebase *timebase, enum ring_clock clock)
{
    return clock == RING_CLOCK_MONOTONIC && timebase->clock == CLOCK_MONOTONIC;
}

static struct tick_pair read_pair(const struct timebase *timebase, enum ring_clock clock)
{
    struct clock_bracket best =
        clock_bracket((struct clock_reader){read_ticks, &clock}, clock_reader_of(&timebase->clock));
    return (struct tick_pair){best.outer, best.inner};
}

static void add_pair(struct tick_source *source, struct tick_pair pair)
{
    struct clock_map *map = &source->map;
    /* A suspend can set the counter back. */
    if (map->pairs.count && pair.ticks - source->origin < vec_last(&map->pairs)->ticks)
        map->pairs.count = 0;
    if (!map->pairs.count)
        source->origin = pair.ticks - FIRST_TICKS;
    clock_map_add(map, pair.ticks - source->origin, pair.time_ns);
    if (pair.time_ns - map->pairs.items[0].time_ns > 2 * KEPT_NS)
        clock_map_trim(map, pair.time_ns - KEPT_NS);
}

void timebase_update(struct timebase *timebase)
{
    uint64_t now_ns = clock_now_ns(timebase->clock);
    for (enum ring_clock clock = 0; clock < COUNT_OF(timebase->sources); clock++) {
        struct tick_source *source = &timebase->sources[clock];
        if (!is_identity(timebase, clock) &&
            (source->map.pairs.count < 2 ||
             now_ns - vec_last(&source->map.pairs)->time_ns >= PAIR_GAP_NS))
            add_pair(source, read_pair(timebase, clock));
    }
}

void timebase_open(struct timebase *timebase, clockid_t clock)
{
    *timebase = (struct timebase){.clock = clock};
    timebase->sources[RING_CLOCK_MONOTONIC].map.ticks_per_second = SECOND;
    timebase_update(timebase);
}

void timebase_close(struct timebase *timebase)
{
    for (size_t i = 0; i < COUNT_OF(timebase->sources); i++)
        clock_map_free(&timebase->sources[i].map);
}

uint64_t timebase_to_ns(const struct timebase *timebase, enum ring_clock clock, uint64_t ticks)
{
    const struct tick_source *source = &timebase->sources[clock];
    return is_identity(timebase, clock) ? ticks
                                        : clock_map_to_ns(&source->map, ticks - source->origin);
}

double timebase_ticks_per_ns(const struct timebase *timebase, enum ring_clock clock)
{
    const struct clock_map *map = &timebase->sources[clock].map;
    if (map->pairs.count < 2)
        return 1;
    const struct tick_pair *first = map->pairs.items, *last = vec_last(&map->pairs);
    return (double)(last->ticks - first->ticks) / (double)(last->time_ns - first->time_ns);
}

struct tick_line timebase_line(const struct timebase *timebase, enum ring_clock clock,
                               uint64_t ticks)
{
    const struct tick_source *source = &timebase->sources[clock];
    uint64_t count = (uint64_t)(timebase_ticks_per_ns(timebase, clock) * LONGEST_LINE_NS) + 1;
    size_t next = vec_rank(&source->map.pairs, ticks, ticks - source->origin);
    if (next < source->map.pairs.count)
        count = MIN(count, source->map.pairs.items[next].ticks - (ticks - source->origin));
    uint64_t first_ns = timebase_to_ns(timebase, clock, ticks);
    uint64_t length_ns = minus(timebase_to_ns(timebase, clock, ticks + count), first_ns);
    if (length_ns >> 32) /* The machine slept there. */
        return (struct tick_line){ticks, 1, first_ns, 0};
    return (struct tick_line){ticks, count, first_ns, (length_ns << 32) / count};
}
