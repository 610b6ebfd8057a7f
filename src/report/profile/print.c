#include "report/print.h"
#include "base/import_path.h"
#include "report/profile/profile.h"

enum { EVENT_ROWS = 8, SELF_ROWS = 6, BRIEF_ROWS = 3, TOTAL_ROWS = 4, LINE_ROWS = 8 };
enum { DEEPEST_INDENT = 10, NAME_WIDTH = 54, EVENT_WIDTH = 30, PLACE_WIDTH = 30 };

static void print_event(const struct sampled_event *event, const struct catalog *catalog,
                        size_t name_width, FILE *out)
{
    struct amount total = event->total;
    fprintf(out, "%10s%10s  ", format_weight(total.count).text,
            (total.weight == total.ns ? format_duration : format_weight)(total.weight).text);
    text_print_padded(out, event->name, name_width);
    size_t room = SCREEN_WIDTH - 22 - name_width, extra = strlen(", 100% ");
    vec_each (function, &event->attributed) {
        const char *name = catalog->functions.items[function->function].name;
        bool is_first = function == event->attributed.items;
        if (function->self.cost <= total.cost / 100 ||
            (!is_first && text_width(name) + extra > room))
            break;
        fprintf(out, "%s%.0f%% ", is_first ? "  " : ", ", percent(function->self.cost, total.cost));
        room = minus(room, text_print(out, name, room - extra) + extra);
    }
    fputc('\n', out);
}

static void print_events(const void *value, const struct subject *about, FILE *out)
{
    const struct profile_finding *found = value;
    if (found->ranked.count < 2)
        return;
    size_t width = strlen("Event");
    vec_first (event, &found->ranked, EVENT_ROWS)
        width = MIN(MAX(width, text_width(event->name)), EVENT_WIDTH);
    print_header(out, "\n%10s%10s  %-*s  Top functions (--event NAME looks at one)", "samples",
                 "weight", (int)width, "Event");
    vec_first (event, &found->ranked, EVENT_ROWS)
        print_event(event, about->catalog, width, out);
    print_more(out, 22, found->ranked.count, EVENT_ROWS);
}

static void put_functions(struct json *json, const struct catalog *catalog,
                          const struct function_totals *functions)
{
    json_each (json, "functions", row, functions) {
        json_function(json, catalog, row->function);
        json_number(json, "self_ns", row->self.ns);
        json_number(json, "total_ns", row->total.ns);
        json_number(json, "self_samples", row->self.count);
        json_number(json, "total_samples", row->total.count);
        json_number(json, "self_weight", row->self.weight);
        json_number(json, "total_weight", row->total.weight);
    }
}

static void put_events(const void *value, const struct subject *about, struct json *json)
{
    json_each (json, "events", event, &((const struct profile_finding *)value)->events) {
        json_string(json, "name", event->name);
        json_sampled(json, &event->total);
        json_number(json, "guest_samples", event->guest_samples);
        put_functions(json, about->catalog, &event->functions);
    }
}

const struct printer events_printer = {.text = print_events, .json = put_events};

static void print_title(const struct sampled_event *event, const char *start, FILE *out)
{
    begin_header(out);
    fputs(start, out);
    text_print(out, event->is_timed ? "time" : event->name, 60);
    end_header(out);
}

static void print_row(const struct sampled_event *event, uint64_t cost, const char *name,
                      size_t width, FILE *out)
{
    print_cost(out, event->is_timed, cost, event->total.cost);
    fputs("  ", out);
    text_print_padded(out, name, width);
}

static void print_function(const struct sampled_event *event, const struct catalog *catalog,
                           uint32_t id, uint64_t cost, FILE *out)
{
    const struct function *function = &catalog->functions.items[id];
    print_row(event, cost, without_import_path(function->name), NAME_WIDTH, out);
    print_line(out, "  ", path_base(catalog->modules.items[function->module].path), 24);
}

static void print_by_self(const struct sampled_event *event, const struct catalog *catalog,
                          size_t rows, FILE *out)
{
    vec_first (row, &event->attributed, rows)
        if (row->self.cost)
            print_function(event, catalog, row->function, row->self.cost, out);
}

static void print(const void *value, const struct subject *about, FILE *out)
{
    const struct profile_finding *found = value;
    const struct sampled_event *event = &found->main;
    const struct catalog *catalog = about->catalog;
    if (event->attributed.count)
        print_title(event, "\nFunctions by self ", out);
    print_by_self(event, catalog, SELF_ROWS, out);
    if (found->has_stacks) {
        print_title(event, "Functions by total ", out);
        vec_first (row, &found->by_total, TOTAL_ROWS)
            print_function(event, catalog, row->function, row->total.cost, out);
    }
    if (found->lines.count)
        print_title(event, "\nSource lines by ", out);
    vec_first (row, &found->lines, LINE_ROWS) {
        const struct source_line *line = stack_line(catalog, row->stack);
        char *place = must_format("%s:%u", path_base(line->file), line->number);
        print_row(event, row->amount.cost, place, PLACE_WIDTH, out);
        print_line(out, "  ", stack_function(catalog, row->stack)->name,
                   SCREEN_WIDTH - 22 - PLACE_WIDTH);
        free(place);
    }
    if (!found->has_stacks)
        return;
    print_header(out, "\nCall tree");
    vec_each (row, &found->tree.outline) {
        int indent = 2 + 2 * (int)MIN(row->depth, DEEPEST_INDENT);
        print_cost(out, event->is_timed, row->total, event->total.cost);
        fprintf(out, "%*s", indent, "");
        print_stack(out, catalog, row->first, row->last,
                    one_line((size_t)(SCREEN_WIDTH - 18 - indent)));
        fputc('\n', out);
    }
}

static void print_brief(const void *value, const struct subject *about, FILE *out)
{
    const struct sampled_event *event = &((const struct profile_finding *)value)->main;
    if (!about->info->sample_event)
        return;
    if (event->attributed.count && !event->is_timed)
        print_title(event, "Functions by ", out);
    print_by_self(event, about->catalog, BRIEF_ROWS, out);
}

static void put(const void *value, const struct subject *about, struct json *json)
{
    const struct profile_finding *found = value;
    const struct catalog *catalog = about->catalog;
    put_functions(json, catalog, &found->main.functions);
    if (found->wants_lines) {
        json_each (json, "lines", row, &found->lines) {
            json_function(json, catalog, catalog->stacks.items[row->stack].function);
            json_string(json, "file", stack_line(catalog, row->stack)->file);
            json_number(json, "line", stack_line(catalog, row->stack)->number);
            json_sampled(json, &row->amount);
        }
    }
    json_call_tree(json, catalog, &found->tree, found->main.is_timed);
}

const struct printer profile_printer = {print, put, print_brief};
