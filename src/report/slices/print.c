#include "report/print.h"
#include "report/slices/slices.h"

enum { TABLE_ROWS = 8, BRIEF_ROWS = 3, SLOWEST_ROWS = 4, SLOWEST_IN_JSON = 20, NAME_WIDTH = 38 };

/* Frames have a section of their own. JSON has these in this order, and text in `text_order`. */
static const struct {
    const char *key, *title, *counted, *label;
} kinds[] = {
    [SLICE_CALL] = {"calls", "Traced calls, by self time", "calls", "Traced calls:"},
    [SLICE_GAP] = {"gaps", "Gaps in the traced calls", "times", "Trace gaps:"},
    [SLICE_ZONE] = {"zones", "Zones", "times", "Zones:"},
    [SLICE_GPU] = {"gpu", "GPU time by pass", "times", "GPU work:"},
};
static const enum slice_kind text_order[] = {SLICE_GPU, SLICE_ZONE, SLICE_CALL, SLICE_GAP};

static void print_name(const struct catalog *catalog, const struct slice_total *total, FILE *out)
{
    const char *path =
        catalog->modules.items[catalog->functions.items[total->function].module].path;
    if (*path) {
        fputs("  ", out);
        text_print_padded(out, total->name, NAME_WIDTH);
        print_line(out, "  ", path_base(path), 18);
    } else {
        print_line(out, "  ", total->name, SCREEN_WIDTH - 52);
    }
}

static void print_table(const struct slices *slices, const struct subject *about,
                        enum slice_kind kind, size_t rows, FILE *out)
{
    const struct slice_table *table = &slices->tables[kind];
    if (!table->count)
        return;
    const char *title = kinds[kind].title;
    if (kind == SLICE_GPU && slices->gpu_contexts)
        title = slices->gpu_contexts == table->count ? "GPU time by context"
                                                     : "GPU time by pass or context";
    begin_header(out);
    fprintf(out, "\n%10s%10s%10s%10s%s  %s", "self", "total", kinds[kind].counted, "longest",
            slices->frames[kind] ? "   a frame" : "", title);
    if (slices->is_partial[kind])
        fprintf(out, " (%s from %s)",
                format_duration(table->span.end_ns - table->span.start_ns).text,
                format_offset(about, table->span.start_ns).text);
    end_header(out);
    size_t shown = rows_shown(table->count, rows);
    vec_first (total, table, shown) {
        print_time(out, total->self_ns);
        print_time(out, total->total_ns);
        fprintf(out, "%10s%10s", format_weight(total->count).text,
                total->whole_count ? format_duration(total->longest_ns).text : "-");
        if (slices->frames[kind])
            print_time(out, total->total_ns / slices->frames[kind]);
        print_name(about->catalog, total, out);
    }
    if (shown < table->count)
        fprintf(out, "%42s%s more; --json lists them\n", "",
                format_count(table->count - shown).text);
}

static void print(const void *value, const struct subject *about, FILE *out)
{
    const struct slices *slices = value;
    for (size_t i = 0; i < COUNT_OF(text_order); i++)
        print_table(slices, about, text_order[i], TABLE_ROWS, out);
    size_t shown = 0;
    vec_each (total, &slices->slowest) {
        if (total->whole_count < slices->notable_count || !total->longest_ns ||
            shown == SLOWEST_ROWS)
            continue;
        if (!shown++)
            print_header(out, "\n%10s%10s%10s%10s  Slowest calls", "took", "usually", "at",
                         "thread");
        uint64_t others = total->whole_count - 1;
        fprintf(out, "%10s%10s%10s%10d", format_duration(total->longest_ns).text,
                others ? format_duration((total->whole_ns - total->longest_ns) / others).text : "-",
                format_offset(about, total->longest_start_ns).text,
                about->catalog->threads.items[total->longest_thread].tid);
        print_name(about->catalog, total, out);
    }
}

static void print_brief(const void *value, const struct subject *about, FILE *out)
{
    for (size_t i = 0; i < COUNT_OF(text_order); i++)
        print_table(value, about, text_order[i], BRIEF_ROWS, out);
}

/* These overlap the call tree's rows, so they stay out of its column of times. */
void print_largest_slices(FILE *out, const struct slice_table *tables, size_t rows,
                          uint64_t notable_ns)
{
    for (size_t i = 0; i < COUNT_OF(text_order); i++) {
        enum slice_kind kind = text_order[i];
        vec_first (total, &tables[kind], rows) {
            if (total->self_ns <= notable_ns)
                break;
            fprintf(out, "  %-14s%s in ", total == tables[kind].items ? kinds[kind].label : "",
                    format_duration(total->self_ns).text);
            text_print(out, total->name, 54);
            if (total->count > 1)
                fprintf(out, " (%s %s)", format_weight(total->count).text, kinds[kind].counted);
            fputc('\n', out);
        }
    }
}

static void put_name(struct json *json, const struct catalog *catalog,
                     const struct slice_total *total)
{
    if (total->function)
        json_function(json, catalog, total->function);
    else
        json_string(json, "name", total->name);
}

void json_slice_tables(struct json *json, const struct catalog *catalog,
                       const struct slice_table *tables)
{
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        if (!tables[kind].count)
            continue;
        json_each (json, kinds[kind].key, total, &tables[kind]) {
            put_name(json, catalog, total);
            json_number(json, "count", total->count);
            json_number(json, "total_ns", total->total_ns);
            json_number(json, "self_ns", total->self_ns);
            json_number(json, "longest_ns", total->longest_ns);
        }
    }
}

static void put(const void *value, const struct subject *about, struct json *json)
{
    const struct slices *slices = value;
    json_slice_tables(json, about->catalog, slices->tables);
    if (!slices->slowest.count)
        return;
    json_open(json, "slowest_calls", '[');
    vec_first (total, &slices->slowest, SLOWEST_IN_JSON) {
        if (!total->whole_count)
            continue;
        json_open(json, NULL, '{');
        put_name(json, about->catalog, total);
        json_signed(json, "tid", about->catalog->threads.items[total->longest_thread].tid);
        json_number(json, "start_ns", total->longest_start_ns);
        json_number(json, "dur_ns", total->longest_ns);
        json_close(json, '}');
    }
    json_close(json, ']');
}

const struct printer slices_printer = {print, put, print_brief};
