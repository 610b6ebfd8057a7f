#include "export/slices_json.h"

#include "export/json_parts.h"
#include "export/samples_json.h"

#define SLOWEST_CALLS 20

static void begin_total(struct json *json, const struct catalog *catalog,
                        const struct slice_total *total)
{
    if (total->function) {
        json_begin_function(json, catalog, total->function);
    } else {
        json_open(json, NULL, '{');
        json_string(json, "name", total->name);
    }
}

static void put_tables(struct json *json, const struct catalog *catalog,
                       const struct slice_totals *totals)
{
    static const char *const keys[SLICE_KIND_END] = {
        [SLICE_CALL] = "calls", [SLICE_GAP] = "gaps", [SLICE_ZONE] = "zones", [SLICE_GPU] = "gpu"};
    for (enum slice_kind kind = 0; kind < SLICE_KIND_END; kind++) {
        struct slice_list list = slice_totals_sorted(totals, kind, slice_by_self);
        if (!list.count)
            continue;
        json_open(json, keys[kind], '[');
        vec_each (total, &list) {
            begin_total(json, catalog, total);
            json_number(json, "count", total->count);
            json_number(json, "total_ns", total->total_ns);
            json_number(json, "self_ns", total->self_ns);
            json_number(json, "longest_ns", total->longest_ns);
            json_close(json, '}');
        }
        json_close(json, ']');
        vec_free(&list);
    }
}

static void put_slowest_calls(struct json *json, const struct report *report)
{
    struct slice_list list =
        slice_totals_sorted(&report->summary.slices, SLICE_CALL, slice_by_longest);
    if (!list.count)
        return;
    json_open(json, "slowest_calls", '[');
    list.count = MIN(list.count, SLOWEST_CALLS);
    vec_each (total, &list) {
        if (!total->whole_count)
            continue;
        begin_total(json, report->catalog, total);
        json_signed(json, "tid", report->catalog->threads.items[total->longest_thread].tid);
        json_number(json, "start_ns", total->longest_start_ns);
        json_number(json, "dur_ns", total->longest_ns);
        json_close(json, '}');
    }
    json_close(json, ']');
    vec_free(&list);
}

void json_explained_slices(struct json *json, const struct report *report,
                           const struct explanation *explanation)
{
    if (report_has_gpu_verdict(report, explanation)) {
        struct gpu_verdict verdict =
            gpu_verdict(&explanation->gpu_waits, explanation->trigger.dur_ns);
        json_string(json, "waited_on", verdict.waited_on);
        json_number(json, "gpu_busy_ns", verdict.gpu_busy_ns);
        json_number(json, "gpu_wait_ns", verdict.gpu_wait_ns);
        json_number(json, "display_wait_ns", verdict.display_wait_ns);
    }
    put_tables(json, report->catalog, &explanation->summary.slices);
}

static void put_slow_frame(struct json *json, const struct report *report,
                           const struct explanation *explanation)
{
    json_open(json, NULL, '{');
    json_number(json, "start_ns", explanation->trigger.time_ns);
    json_number(json, "dur_ns", explanation->trigger.dur_ns);
    json_signed(json, "tid", explanation->trigger.tid);
    json_states(json, explanation->state_ns);
    json_explained_slices(json, report, explanation);
    json_call_tree(json, report, &explanation->summary, true);
    json_close(json, '}');
}

static void begin_track(struct json *json, const struct track *track)
{
    json_open(json, NULL, '{');
    json_string(json, "name", track->name);
    json_track_owner(json, track);
}

static void put_frames(struct json *json, const struct report *report)
{
    if (!report->summary.slices.frames.count)
        return;
    json_open(json, "frames", '[');
    vec_each (times, &report->summary.slices.frames) {
        struct frame_statistics frames = frame_statistics(times);
        begin_track(json, &report->catalog->tracks.items[times->track]);
        json_number(json, "count", frames.count);
        json_number(json, "total_ns", frames.total_ns);
        json_number(json, "p50_ns", frames.p50_ns);
        json_number(json, "p90_ns", frames.p90_ns);
        json_number(json, "p99_ns", frames.p99_ns);
        json_number(json, "longest_ns", frames.longest_ns);
        json_open(json, "slowest", '[');
        vec_each (explanation, &report->slow_frames)
            if (explanation->frame_track == times->track)
                put_slow_frame(json, report, explanation);
        json_close(json, ']');
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_counters(struct json *json, const struct report *report)
{
    const struct slice_totals *totals = &report->summary.slices;
    if (!totals->counters.count)
        return;
    json_open(json, "counters", '[');
    vec_each (total, &totals->counters) {
        if (!total->count)
            continue;
        begin_track(json, &report->catalog->tracks.items[total - totals->counters.items]);
        json_number(json, "count", total->count);
        json_double(json, "min", total->least);
        json_double(json, "mean", total->sum / total->weight);
        json_double(json, "max", total->most);
        json_double(json, "last", total->last);
        json_close(json, '}');
    }
    json_close(json, ']');
}

void json_slices(struct json *json, const struct report *report)
{
    put_tables(json, report->catalog, &report->summary.slices);
    put_slowest_calls(json, report);
    put_frames(json, report);
    put_counters(json, report);
}
