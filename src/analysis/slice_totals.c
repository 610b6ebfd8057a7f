#include "analysis/slice_totals.h"

#include <math.h>

static void add_frame(struct slice_totals *totals, const struct event *frame)
{
    if (frame->open_start || frame->open_end)
        return;
    size_t place = map_number(&totals->places[SLICE_FRAME], frame->slice.track);
    if (!place)
        map_set_number(&totals->places[SLICE_FRAME], frame->slice.track,
                       place = totals->frames.count + 1);
    struct frame_times *times = vec_at(&totals->frames, place - 1);
    times->track = frame->slice.track;
    vec_push(&times->lengths_ns, frame->dur_ns);
    struct event moving = *frame;
    for (struct event *slow = times->slowest; slow < times->slowest + SLOWEST_FRAMES; slow++) {
        if (moving.dur_ns > slow->dur_ns) {
            struct event displaced = *slow;
            *slow = moving;
            moving = displaced;
        }
    }
}

static void add_named(struct slice_totals *totals, const struct event *slice)
{
    struct slice_list *list = &totals->by_name[slice->slice.kind];
    uint64_t key = slice->slice.function ?: (uintptr_t)slice->slice.name;
    size_t place = map_number(&totals->places[slice->slice.kind], key);
    if (!place) {
        vec_push(list, (struct slice_total){.name = slice->slice.name,
                                            .function = slice->slice.function,
                                            .track = slice->slice.track});
        map_set_number(&totals->places[slice->slice.kind], key, place = list->count);
    }
    struct slice_total *total = &list->items[place - 1];
    total->count++;
    total->total_ns += slice->slice.is_recursive ? 0 : slice->dur_ns;
    total->self_ns += slice->slice.self_ns;
    if (slice->open_start || slice->open_end)
        return;
    total->whole_ns += slice->dur_ns;
    if (!total->whole_count++ || slice->dur_ns > total->longest_ns) {
        total->longest_ns = slice->dur_ns;
        total->longest_start_ns = slice->time_ns;
        total->longest_thread = slice->thread;
    }
}

static void add_counter(struct slice_totals *totals, const struct event *counter)
{
    if (!isfinite(counter->counter.value))
        return;
    struct counter_total *total = vec_at(&totals->counters, counter->counter.track);
    total->least =
        total->count ? MIN(total->least, counter->counter.value) : counter->counter.value;
    total->most = total->count ? MAX(total->most, counter->counter.value) : counter->counter.value;
    double weight = (double)MAX(counter->dur_ns, 1);
    total->sum += counter->counter.value * weight;
    total->weight += weight;
    total->last = counter->counter.value;
    total->count++;
}

void slice_totals_add(struct slice_totals *totals, const struct event *event)
{
    if (event->type == EVENT_COUNTER) {
        add_counter(totals, event);
        return;
    }
    struct range *span = &totals->spans[event->slice.kind];
    span->start_ns = span->end_ns ? MIN(span->start_ns, event->time_ns) : event->time_ns;
    span->end_ns = MAX(span->end_ns, event->time_ns + event->dur_ns);
    if (event->slice.kind == SLICE_FRAME)
        add_frame(totals, event);
    else
        add_named(totals, event);
}

void slice_totals_free(struct slice_totals *totals)
{
    for (unsigned kind = 0; kind < SLICE_KIND_END; kind++) {
        vec_free(&totals->by_name[kind]);
        map_free(&totals->places[kind]);
    }
    vec_each (times, &totals->frames)
        vec_free(&times->lengths_ns);
    vec_free(&totals->frames);
    vec_free(&totals->counters);
}

size_t slice_totals_contexts(const struct slice_totals *totals, const struct catalog *catalog)
{
    size_t count = 0;
    vec_each (total, &totals->by_name[SLICE_GPU])
        count += total->track &&
                 strcmp(catalog->tracks.items[total->track].name, GPU_CONTEXTS_TRACK) == 0;
    return count;
}

struct slice_list slice_totals_sorted(const struct slice_totals *totals, enum slice_kind kind,
                                      int (*compare)(const void *, const void *))
{
    struct slice_list list = {0};
    vec_each (total, &totals->by_name[kind])
        vec_push(&list, *total);
    vec_sort(&list, compare);
    return list;
}

static int by_count(const struct slice_total *a, const struct slice_total *b)
{
    return ORDER(b->count, a->count) ?: strcmp(a->name, b->name) ?: ORDER(a->function, b->function);
}

int slice_by_self(const void *left, const void *right)
{
    const struct slice_total *a = left, *b = right;
    return ORDER(b->self_ns, a->self_ns) ?: by_count(a, b);
}

int slice_by_longest(const void *left, const void *right)
{
    const struct slice_total *a = left, *b = right;
    return ORDER(b->longest_ns, a->longest_ns) ?: by_count(a, b);
}

static int by_length(const void *left, const void *right)
{
    return ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

static uint64_t percentile(const uint64_t *sorted, size_t count, unsigned percent)
{
    return sorted[(count * percent + 99) / 100 - 1];
}

struct frame_statistics frame_statistics(const struct frame_times *frames)
{
    size_t count = frames->lengths_ns.count;
    uint64_t *sorted = must_calloc(count, sizeof *sorted), total_ns = 0;
    for (size_t i = 0; i < count; i++)
        total_ns += sorted[i] = frames->lengths_ns.items[i];
    qsort(sorted, count, sizeof *sorted, by_length);
    struct frame_statistics statistics = {count,
                                          total_ns,
                                          percentile(sorted, count, 50),
                                          percentile(sorted, count, 90),
                                          percentile(sorted, count, 99),
                                          sorted[count - 1]};
    free(sorted);
    return statistics;
}
