#include "report/print.h"

enum { MARK_ROWS = 6 };

static void print(const void *value, const struct subject *about, FILE *out)
{
    const struct event_list *marks = value;
    if (marks->count)
        print_header(out, "\nMarkers (--between A B looks at a range)");
    vec_first (event, marks, MARK_ROWS) {
        fprintf(out, "%10" PRIu64 "%10s  %s", event->mark.number,
                format_offset(about, event->time_ns).text,
                format_wall_time(event->mark.unix_ns).text);
        print_line(out, *event->mark.name ? "  " : "", event->mark.name, SCREEN_WIDTH - 47);
    }
    print_more(out, 22, marks->count, MARK_ROWS);
}

static void put(const void *value, const struct subject *about, struct json *json)
{
    (void)about;
    json_each (json, "marks", mark, (const struct event_list *)value) {
        json_number(json, "time_ns", mark->time_ns);
        json_mark(json, mark);
    }
}

const struct printer marks_printer = {print, put, print};
