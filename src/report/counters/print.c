#include "report/print.h"
#include "report/counters/counters.h"

enum { COUNTER_ROWS = 8 };

static void print_number(double number, FILE *out)
{
    if (number >= 1e4 && number < 1e18)
        fprintf(out, "%10s", format_weight((uint64_t)(number + 0.5)).text);
    else
        fprintf(out, " %9.*g", number < 0 ? 3 : 4, number);
}

static void print_rows(const struct counters *counters, const struct subject *about, size_t rows,
                       FILE *out)
{
    if (counters->count)
        print_header(out, "\n%10s%10s%10s%10s  Counters", "least", "mean", "most", "last");
    vec_first (total, counters, rows) {
        print_number(total->least, out);
        print_number(total->mean, out);
        print_number(total->most, out);
        print_number(total->last, out);
        const struct track *track = &about->catalog->tracks.items[total->track];
        char *name =
            must_format("%s%s%s%s%s%s", track->group, *track->group ? ": " : "", track->name,
                        *track->unit ? " (" : "", track->unit, *track->unit ? ")" : "");
        print_line(out, "  ", name, SCREEN_WIDTH - 42);
        free(name);
    }
    print_more(out, 42, counters->count, rows);
}

/* With no sampled event, a device was recorded alone, and its counters are all there is to show. */
static void print(const void *value, const struct subject *about, FILE *out)
{
    print_rows(value, about, about->info->sample_event ? COUNTER_ROWS : SIZE_MAX, out);
}

static void print_brief(const void *value, const struct subject *about, FILE *out)
{
    if (!about->info->sample_event)
        print_rows(value, about, COUNTER_ROWS, out);
}

static void put(const void *value, const struct subject *about, struct json *json)
{
    const struct counters *counters = value;
    if (!counters->count)
        return;
    json_each (json, "counters", total, counters) {
        json_track(json, "name", about->catalog->tracks.items[total->track]);
        json_number(json, "count", total->count);
        json_double(json, "min", total->least);
        json_double(json, "mean", total->mean);
        json_double(json, "max", total->most);
        json_double(json, "last", total->last);
    }
}

const struct printer counters_printer = {print, put, print_brief};
