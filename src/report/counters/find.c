#include <math.h>

#include "report/counters/counters.h"
#include "report/find.h"

static void add(void *value, const struct event *event)
{
    double number = event->counter.value, weight = (double)MAX(event->dur_ns, 1);
    if (!isfinite(number))
        return;
    struct counter_total *total = table_at((struct counters *)value, event->counter.track);
    total->track = event->counter.track;
    total->least = total->count ? MIN(total->least, number) : number;
    total->most = total->count ? MAX(total->most, number) : number;
    total->sum += number * weight;
    total->weight += weight;
    total->mean = total->sum / total->weight;
    total->last = number;
    total->count++;
}

static int by_track(const void *left, const void *right)
{
    const struct counter_total *a = left, *b = right;
    return ORDER(a->track, b->track);
}

static void find(void *value, struct analysis *analysis)
{
    (void)analysis;
    vec_sort((struct counters *)value, by_track);
}

static void release(void *value)
{
    table_free((struct counters *)value);
}

const struct finder counters_finder = {sizeof(struct counters), EVENT_COUNTER, add, .find = find,
                                       release};
