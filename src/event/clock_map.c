#include "event/clock_map.h"

#include "base/units.h"

void clock_map_add(struct clock_map *map, uint64_t ticks, uint64_t time_ns)
{
    if (!map->pairs.count ||
        (ticks > vec_last(&map->pairs)->ticks && time_ns > vec_last(&map->pairs)->time_ns))
        vec_push(&map->pairs, (struct tick_pair){ticks, time_ns});
}

static uint64_t scale(uint64_t ticks, struct tick_pair rate)
{
    unsigned __int128 ns = (unsigned __int128)ticks * rate.time_ns / MAX(rate.ticks, 1);
    return (uint64_t)MIN(ns, INT64_MAX / 2);
}

static struct tick_pair between(const struct tick_pair *from, const struct tick_pair *to)
{
    return (struct tick_pair){to->ticks - from->ticks, to->time_ns - from->time_ns};
}

uint64_t clock_map_to_ns(const struct clock_map *map, uint64_t ticks)
{
    if (!map->pairs.count)
        return 0;
    const struct tick_pair *first = map->pairs.items, *last = vec_last(&map->pairs);
    struct tick_pair nominal = map->ticks_per_second
                                   ? (struct tick_pair){map->ticks_per_second, SECOND}
                                   : between(first, last);
    if (ticks < first->ticks)
        return minus(first->time_ns, scale(first->ticks - ticks, nominal));
    const struct tick_pair *from = first + vec_rank(&map->pairs, ticks, ticks) - 1;
    return from->time_ns +
           scale(ticks - from->ticks, from == last ? nominal : between(from, from + 1));
}

void clock_map_trim(struct clock_map *map, uint64_t time_ns)
{
    size_t earlier = vec_rank(&map->pairs, time_ns, time_ns);
    vec_remove(&map->pairs, 0, minus(earlier, 1));
}

void clock_map_free(struct clock_map *map)
{
    vec_free(&map->pairs);
}
