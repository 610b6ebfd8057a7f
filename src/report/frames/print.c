#include "report/print.h"
#include "report/frames/frames.h"

enum { SERIES_ROWS = 4 };

static void print_times(const void *value, const struct subject *about, FILE *out)
{
    const struct frames *frames = value;
    if (frames->count)
        print_header(out, "\n%10s%10s%10s%10s%10s%10s  Frame times", "frames", "a second", "median",
                     "90%", "99%", "slowest");
    vec_first (series, frames, SERIES_ROWS) {
        fprintf(out, "%10s%10.1f", format_weight(series->lengths_ns.count).text,
                (double)series->lengths_ns.count * 1e9 /
                    (double)MAX(series->end_ns - series->start_ns, 1));
        print_time(out, series->p50_ns);
        print_time(out, series->p90_ns);
        print_time(out, series->p99_ns);
        fprintf(out, "%10s  ", format_duration(series->longest_ns).text);
        const struct track *track = &about->catalog->tracks.items[series->track];
        text_print(out, catalog_process_name(about->catalog, track->pid), 16);
        fprintf(out, " (%d)", track->pid);
        print_line(out, frames->count > 1 ? ": " : "", frames->count > 1 ? track->name : "", 12);
    }
    print_more(out, 62, frames->count, SERIES_ROWS);
}

static void print(const void *value, const struct subject *about, FILE *out)
{
    const struct frames *frames = value;
    print_times(frames, about, out);
    if (frames->shows_slowest)
        print_explanation(out, about, frames->slowest.items, frames->slowest.rows);
}

static void put(const void *value, const struct subject *about, struct json *json)
{
    const struct frames *frames = value;
    if (!frames->count)
        return;
    json_each (json, "frames", series, frames) {
        json_track(json, "name", about->catalog->tracks.items[series->track]);
        json_number(json, "count", series->lengths_ns.count);
        json_number(json, "total_ns", series->total_ns);
        json_number(json, "p50_ns", series->p50_ns);
        json_number(json, "p90_ns", series->p90_ns);
        json_number(json, "p99_ns", series->p99_ns);
        json_number(json, "longest_ns", series->longest_ns);
        json_open(json, "slowest", '[');
        vec_each (slow, &frames->slowest) {
            if (slow->frame_track != series->track)
                continue;
            json_open(json, NULL, '{');
            json_number(json, "start_ns", slow->trigger.time_ns);
            json_number(json, "dur_ns", slow->trigger.dur_ns);
            json_signed(json, "tid", slow->trigger.tid);
            json_explanation(json, about, slow);
            json_close(json, '}');
        }
        json_close(json, ']');
    }
}

const struct printer frames_printer = {print, put, print_times};
