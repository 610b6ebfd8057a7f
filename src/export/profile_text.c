#include "export/profile_text.h"

#include "analysis/call_tree.h"
#include "analysis/hot_lines.h"
#include "base/file.h"
#include "base/text.h"
#include "export/stack_text.h"

enum { EVENT_ROWS = 8, SELF_ROWS = 6, TOTAL_ROWS = 4, LINE_ROWS = 8 };
enum { DEEPEST_INDENT = 10, NAME_WIDTH = 54, EVENT_WIDTH = 30, PLACE_WIDTH = 30 };

static uint64_t whole_cost(const struct profile *profile)
{
    return profile_cost(profile, profile->total);
}

/* All the samples of a tracepoint are in one function of the kernel, which says nothing. */
static struct function_list telling_functions(const struct profile *profile,
                                              const struct catalog *catalog)
{
    struct function_list functions = profile_functions(profile, catalog, false);
    if (profile->is_timed || !functions.count ||
        functions.items[0].self.samples < profile->total.samples)
        return functions;
    vec_free(&functions);
    return profile_functions(profile, catalog, true);
}

static void print_event(const struct profile *profile, const struct catalog *catalog,
                        size_t name_width, FILE *out)
{
    fprintf(out, "%10s", format_weight(profile->total.samples).text);
    if (profile->total.weight == profile->total.cpu_ns)
        print_time(out, profile->total.weight);
    else
        fprintf(out, "%10s", format_weight(profile->total.weight).text);
    fputs("  ", out);
    text_print_padded(out, profile->event, name_width);
    size_t room = SCREEN_WIDTH - 22 - name_width;
    struct function_list functions = telling_functions(profile, catalog);
    vec_each (function, &functions) {
        const char *name = catalog->functions.items[function->function].name;
        size_t extra = strlen(", 100% ");
        bool is_first = function == functions.items;
        if (function->self_cost <= whole_cost(profile) / 100 ||
            (!is_first && text_width(name) + extra > room))
            break;
        fprintf(out, "%s%.0f%% ", is_first ? "  " : ", ",
                100.0 * (double)function->self_cost / (double)MAX(whole_cost(profile), 1));
        room = minus(room, text_print(out, name, room - extra) + extra);
    }
    fputc('\n', out);
    vec_free(&functions);
}

static int by_samples(const void *left, const void *right)
{
    const struct profile *a = left, *b = right;
    return ORDER(b->is_timed, a->is_timed) ?: ORDER(b->total.samples, a->total.samples) ?: strcmp(a->event, b->event);
}

void print_events(const struct report *report, FILE *out)
{
    if (report->summary.profiles.count < 2)
        return;
    VEC(struct profile) sorted = {0};
    vec_each (profile, &report->summary.profiles)
        vec_push(&sorted, *profile);
    vec_sort(&sorted, by_samples);
    size_t hidden = minus(sorted.count, EVENT_ROWS), width = strlen("Event");
    sorted.count -= hidden;
    vec_each (profile, &sorted)
        width = MIN(MAX(width, text_width(profile->event)), EVENT_WIDTH);
    print_header(out, "\n%10s%10s  %-*s  Top functions (--event NAME looks at one)", "samples",
                 "weight", (int)width, "Event");
    vec_each (profile, &sorted)
        print_event(profile, report->catalog, width, out);
    if (hidden)
        fprintf(out, "%22s%zu more; --json lists them\n", "", hidden);
    vec_free(&sorted);
}

static void print_function(const struct report *report, uint32_t id, uint64_t cost, FILE *out)
{
    const struct function *function = &report->catalog->functions.items[id];
    print_cost(out, report->summary.main, cost);
    print_share(out, cost, whole_cost(report->summary.main));
    fputs("  ", out);
    text_print_padded(out, function->name, NAME_WIDTH);
    fputs("  ", out);
    text_print(out, path_base(report->catalog->modules.items[function->module].path), 24);
    fputc('\n', out);
}

static void print_by_self(const struct report *report, const struct function_list *functions,
                          size_t rows, FILE *out)
{
    for (size_t i = 0; i < MIN(functions->count, rows) && functions->items[i].self_cost; i++)
        print_function(report, functions->items[i].function, functions->items[i].self_cost, out);
}

static void print_title(const struct profile *profile, const char *start, FILE *out)
{
    begin_header(out);
    fputs(start, out);
    text_print(out, profile->is_timed ? "time" : profile->event, 60);
    end_header(out);
}

static void print_hot_lines(const struct report *report, FILE *out)
{
    const struct profile *profile = report->summary.main;
    struct tallies lines = profile_hot_lines(profile, report->catalog);
    if (lines.count)
        print_title(profile, "\nSource lines by ", out);
    for (size_t i = 0; i < MIN(lines.count, LINE_ROWS); i++) {
        uint32_t stack = (uint32_t)lines.items[i].key;
        const struct source_line *line = stack_line(report->catalog, stack);
        uint64_t cost = profile_cost(profile, lines.items[i].total);
        print_cost(out, profile, cost);
        print_share(out, cost, whole_cost(profile));
        fputs("  ", out);
        char *place = must_format("%s:%u", path_base(line->file), line->number);
        text_print_padded(out, place, PLACE_WIDTH);
        free(place);
        fputs("  ", out);
        text_print(out, stack_function(report->catalog, stack)->name,
                   SCREEN_WIDTH - 22 - PLACE_WIDTH);
        fputc('\n', out);
    }
    tallies_free(&lines);
}

void print_functions(const struct report *report, FILE *out)
{
    const struct profile *profile = report->summary.main;
    struct function_list functions = telling_functions(profile, report->catalog);
    if (functions.count)
        print_title(profile, "\nFunctions by self ", out);
    print_by_self(report, &functions, SELF_ROWS, out);
    if (profile_has_stacks(profile, report->catalog)) {
        print_title(profile, "Functions by total ", out);
        vec_sort(&functions, function_by_total_cost);
        size_t rows = 0;
        vec_each (function, &functions)
            if (!function->is_wrapper && rows++ < TOTAL_ROWS)
                print_function(report, function->function, function->total_cost, out);
    }
    vec_free(&functions);
    print_hot_lines(report, out);
}

void print_top_functions(const struct report *report, size_t rows, FILE *out)
{
    const struct profile *profile = report->summary.main;
    struct function_list functions = telling_functions(profile, report->catalog);
    if (functions.count && !profile->is_timed)
        print_title(profile, "Functions by ", out);
    print_by_self(report, &functions, rows, out);
    vec_free(&functions);
}

void print_tree(const struct report *report, size_t max_rows, FILE *out)
{
    const struct profile *profile = report->summary.main;
    if (!profile_has_stacks(profile, report->catalog))
        return;
    struct tree_rows rows =
        call_tree(&report->summary, report->catalog,
                  (struct tree_options){.join_runs = true, .max_rows = max_rows});
    print_header(out, "\nCall tree");
    vec_each (row, &rows) {
        int indent = 2 + 2 * (int)MIN(row->depth, DEEPEST_INDENT);
        print_cost(out, profile, row->total);
        print_share(out, row->total, whole_cost(profile));
        fprintf(out, "%*s", indent, "");
        print_stack(out, report->catalog, row->first, row->last,
                    (size_t)(SCREEN_WIDTH - 18 - indent));
        fputc('\n', out);
    }
    vec_free(&rows);
}
