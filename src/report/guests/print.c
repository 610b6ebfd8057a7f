#include "report/print.h"
#include "report/guests/guests.h"

enum { EXIT_ROWS = 6 };

static void print(const void *value, const struct subject *about, FILE *out)
{
    (void)about;
    const struct guests *guests = value;
    if (guests->exits.count || guests->guest_samples)
        fputc('\n', out);
    if (guests->exits.count)
        print_header(out, "%10s%10s%10s%10s  VM exits", "times", "total", "mean", "longest");
    vec_first (exit, &guests->exits, EXIT_ROWS) {
        fprintf(out, "%10s", format_weight(exit->count).text);
        if (exit->ended) {
            print_time(out, exit->total_ns);
            print_time(out, exit->total_ns / exit->ended);
            print_time(out, exit->longest_ns);
        } else {
            fprintf(out, "%10s%10s%10s", "-", "-", "-");
        }
        print_line(out, "  ", exit->reason, SCREEN_WIDTH - 42);
    }
    print_more(out, 42, guests->exits.count, EXIT_ROWS);
    if (guests->guest_samples) {
        fprintf(out, "In a guest: %.1f%% (%s of %s)",
                percent(guests->guest_samples, guests->samples),
                format_count(guests->guest_samples).text, format_count(guests->samples).text);
        print_line(out, " of the samples of ", guests->event, 32);
    }
}

static void put(const void *value, const struct subject *about, struct json *json)
{
    (void)about;
    const struct guests *guests = value;
    if (!guests->exits.count)
        return;
    json_each (json, "vm_exits", exit, &guests->exits) {
        json_string(json, "reason", exit->reason);
        json_number(json, "count", exit->count);
        json_number(json, "ended", exit->ended);
        json_number(json, "total_ns", exit->total_ns);
        json_number(json, "longest_ns", exit->longest_ns);
    }
}

const struct printer guests_printer = {.text = print, .json = put};
