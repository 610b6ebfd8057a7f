#include "report/find.h"
#include "report/frames/frames.h"

static void add(void *value, const struct event *frame)
{
    if (frame->slice.kind != SLICE_FRAME || frame->open_start || frame->open_end)
        return;
    struct frame_series *series = table_at((struct frames *)value, frame->slice.track);
    series->track = frame->slice.track;
    series->total_ns += frame->dur_ns;
    series->start_ns = series->end_ns ? MIN(series->start_ns, frame->time_ns) : frame->time_ns;
    series->end_ns = MAX(series->end_ns, frame->time_ns + frame->dur_ns);
    vec_push(&series->lengths_ns, frame->dur_ns);
    struct event moving = *frame;
    for (struct event *slow = series->slowest; slow < series->slowest + SLOWEST_FRAMES; slow++) {
        if (moving.dur_ns > slow->dur_ns) {
            struct event displaced = *slow;
            *slow = moving;
            moving = displaced;
        }
    }
}

static int slowest_first(const void *left, const void *right)
{
    const struct event *a = left, *b = right;
    return ORDER(b->dur_ns, a->dur_ns) ?: ORDER(a->time_ns, b->time_ns) ?: ORDER(a->tid, b->tid);
}

static void plan(void *value, struct analysis *analysis)
{
    struct frames *frames = value;
    struct event_list slow = {0};
    vec_each (series, frames)
        for (size_t i = 0; i < SLOWEST_FRAMES && series->slowest[i].type; i++)
            vec_push(&slow, series->slowest[i]);
    vec_sort(&slow, slowest_first);
    vec_first (frame, &slow, MAX_EXPLANATIONS) {
        struct explanation explanation = {.trigger = *frame, .frame_track = frame->slice.track};
        explanation.trigger.type = EVENT_TRIGGER;
        explanation.trigger.trigger = (struct event_trigger){.name = "", .kind = "frame"};
        vec_push(&frames->slowest, explanation);
    }
    vec_free(&slow);
    frames->slowest.rows = 6;
    explanations_plan(&frames->slowest, analysis);
}

static int shortest_first(const void *left, const void *right)
{
    return ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

static uint64_t percentile(const struct frame_series *series, unsigned percent)
{
    return series->lengths_ns.items[(series->lengths_ns.count * percent + 99) / 100 - 1];
}

static void find(void *value, struct analysis *analysis)
{
    struct frames *frames = value;
    vec_each (series, frames) {
        vec_sort(&series->lengths_ns, shortest_first);
        series->p50_ns = percentile(series, 50);
        series->p90_ns = percentile(series, 90);
        series->p99_ns = percentile(series, 99);
        series->longest_ns = percentile(series, 100);
    }
    explanations_find(&frames->slowest, analysis);
    frames->shows_slowest = frames->slowest.count && !analysis->explains_trigger;
}

static void release(void *value)
{
    struct frames *frames = value;
    vec_each (series, frames)
        vec_free(&series->lengths_ns);
    table_free(frames);
    explanations_free(&frames->slowest);
}

const struct finder frames_finder = {sizeof(struct frames), EVENT_SLICE, add, plan, find, release};
