#include "export/findings_text.h"

#include <inttypes.h>

#include "analysis/call_tree.h"
#include "base/text.h"
#include "base/units.h"
#include "event/trigger.h"
#include "export/slices_text.h"
#include "export/stack_text.h"

enum { MARK_ROWS = 6, GROWTH_ROWS = 5, DEEPEST_INDENT = 8, CALLERS_SHOWN = 3, WAKER_ROWS = 2 };

static void print_when(const struct report *report, const struct event *trigger, FILE *out)
{
    const struct recording_info *info = &report->input->info;
    uint64_t time_ns = trigger_span(trigger).start_ns;
    fputs("  in ", out);
    text_print(out, report->catalog->threads.items[trigger->thread].name, 32);
    fprintf(out, " (%d) at %s, +%s\n", trigger->tid,
            format_wall_time(clock_to_other(info->wall, time_ns)).text,
            format_duration(minus(time_ns, info->start_ns)).text);
}

static void print_call(const struct report *report, const struct event *trigger, FILE *out)
{
    begin_header(out);
    text_print(out, trigger->trigger.name, 60);
    fputs(" was called", out);
    end_header(out);
    print_when(report, trigger, out);
    uint32_t caller = report->catalog->stacks.items[trigger->stack].parent;
    if (caller > STACK_CUT) {
        fputs("  from ", out);
        print_stack(out, report->catalog, 0, caller, SCREEN_WIDTH - 7);
        fputc('\n', out);
    }
    for (uint32_t i = 0; i < trigger->trigger.args.count; i++) {
        fputs(i % 4 ? " " : i ? "\n       " : "  with ", out);
        text_print(out, trigger->trigger.args.items[i].name, 16);
        fprintf(out, "=%#" PRIx64 "%s", trigger->trigger.args.items[i].value,
                i + 1 == trigger->trigger.args.count ? "\n" : "");
    }
}

static void print_breakdown(const struct report *report, const struct explanation *explanation,
                            size_t max_rows, FILE *out)
{
    struct catalog *catalog = report->catalog;
    struct tree_rows rows = call_tree(
        &explanation->summary, catalog,
        (struct tree_options){.join_runs = true, .with_blocked = true, .max_rows = max_rows});
    uint32_t own = catalog->stacks.items[explanation->trigger.stack].function, outdent = 0;
    vec_each (row, &rows) {
        /* The heading has named the trigger's own function already. */
        bool begins_with_own =
            !row->depth && catalog->stacks.items[row->first].function == own &&
            strstr(explanation->trigger.trigger.name, catalog->functions.items[own].name);
        bool has_children = row + 1 < rows.items + rows.count && row[1].depth;
        if (!row->depth)
            outdent = begins_with_own && row->first == row->last && has_children;
        if (!row->depth && outdent)
            continue;
        int indent = 2 + 2 * (int)MIN(row->depth - outdent, DEEPEST_INDENT);
        size_t width = (size_t)(SCREEN_WIDTH - 10 - indent);
        print_time(out, row->total);
        fprintf(out, "%*s", indent, "");
        if (!own)
            print_stack(out, catalog, row->first, row->last, width);
        else
            print_calls(out, catalog,
                        row->depth ? catalog->stacks.items[row->first].depth - 1 : begins_with_own,
                        row->last, width);
        fputc('\n', out);
    }
    vec_free(&rows);
}

static void print_wakers(const struct explanation *explanation, FILE *out)
{
    struct wakes wakers = wakes_overall(&explanation->summary.wakers);
    for (size_t i = 0; i < MIN(wakers.count, WAKER_ROWS); i++) {
        if (wakers.items[i].blocked_ns < explanation->trigger.dur_ns / 20)
            break;
        print_time(out, wakers.items[i].blocked_ns);
        fputs("  (blocked until woken by ", out);
        print_waker(out, wakers.items[i].waker);
        fputs(")\n", out);
    }
    wakes_free(&wakers);
}

static void print_span(const struct report *report, const struct explanation *explanation,
                       size_t max_rows, FILE *out)
{
    const struct event *trigger = &explanation->trigger;
    const uint64_t *state_ns = explanation->state_ns;
    bool is_busy = strcmp(trigger->trigger.kind, trigger_kind_name(TRIGGER_BUSY)) == 0;
    bool is_frame = strcmp(trigger->trigger.kind, trigger_kind_name(TRIGGER_FRAME)) == 0;
    begin_header(out);
    text_print(out, is_busy ? "Busy" : is_frame ? "Frame" : trigger->trigger.name, 40);
    fprintf(out, ", %s%s: %s running, %s waiting for a CPU, %s blocked",
            format_duration(trigger->dur_ns).text, trigger->open_end ? " and not over" : "",
            format_duration(state_ns[THREAD_RUNNING]).text,
            format_duration(state_ns[THREAD_PREEMPTED]).text,
            format_duration(state_ns[THREAD_BLOCKED]).text);
    end_header(out);
    print_when(report, trigger, out);
    print_explained_slices(report, explanation, MAX(max_rows / 2, 2), out);
    print_breakdown(report, explanation, max_rows, out);
    print_wakers(explanation, out);
    if (!report->summary.main->is_timed && !nominal_period_ns(&report->input->info))
        return;
    uint64_t unsampled_ns = minus(state_ns[THREAD_RUNNING], explanation->summary.sampled_ns);
    if (!report->input->only_event && unsampled_ns > trigger->dur_ns / 4 &&
        unsampled_ns > 3 * SECOND / MAX(report->input->info.sample_hz, 1)) {
        print_time(out, unsampled_ns);
        fputs(report->input->info.samples_kernel
                  ? "  (running, with no samples)\n"
                  : "  (in the kernel, which is sampled only for root)\n",
              out);
    }
}

void print_explanations(const struct report *report, size_t rows_each, FILE *out)
{
    vec_each (explanation, &report->explanations) {
        fputc('\n', out);
        if (strcmp(explanation->trigger.trigger.kind, trigger_kind_name(TRIGGER_CALL)) == 0)
            print_call(report, &explanation->trigger, out);
        else
            print_span(report, explanation, rows_each, out);
    }
    if (report->explanations.count == MAX_EXPLANATIONS &&
        report->summary.triggers.count > MAX_EXPLANATIONS)
        fprintf(out, "\nThose are the %d longest of %s triggers; report --json lists them all.\n",
                MAX_EXPLANATIONS, format_count(report->summary.triggers.count).text);
}

void print_slowest_frame(const struct report *report, size_t rows, FILE *out)
{
    if (!report->slow_frames.count || report->explanations.count)
        return;
    struct explanation slowest = report->slow_frames.items[0];
    slowest.trigger.trigger.name = "The slowest frame";
    fputc('\n', out);
    print_span(report, &slowest, rows, out);
}

void print_marks(const struct report *report, FILE *out)
{
    const struct event_list *marks = &report->summary.marks;
    if (marks->count)
        print_header(out, "\nMarkers (--between A B looks at a range)");
    for (size_t i = 0; i < MIN(marks->count, MARK_ROWS); i++) {
        const struct event *mark = &marks->items[i];
        char *offset = must_format(
            "+%s", format_duration(minus(mark->time_ns, report->input->info.start_ns)).text);
        fprintf(out, "%10" PRIu64 "%10s  %s%s", mark->mark.number, offset,
                format_wall_time(mark->mark.unix_ns).text, *mark->mark.name ? "  " : "");
        text_print(out, mark->mark.name, SCREEN_WIDTH - 47);
        fputc('\n', out);
        free(offset);
    }
    if (marks->count > MARK_ROWS)
        fprintf(out, "%22s%zu more; --json lists them\n", "", marks->count - MARK_ROWS);
}

static void print_growth(const struct growth *growth, struct formatted (*format)(uint64_t),
                         FILE *out)
{
    char *more = must_format("+%s", format(growth_ns(growth)).text);
    fprintf(out, "%10s%10s%10s", more, format(growth->range_ns).text,
            format(growth->usual_ns).text);
    fputs("  ", out);
    free(more);
}

static void print_with_callers(const struct catalog *catalog, uint32_t stack, size_t width,
                               FILE *out)
{
    size_t used = text_print(out, stack_function(catalog, stack)->name, width);
    for (unsigned shown = 0; shown < CALLERS_SHOWN; shown++) {
        stack = catalog->stacks.items[stack].parent;
        used += text_width(stack_function(catalog, stack)->name) + strlen(", from ");
        if (stack_is_startup(catalog, stack) || used > width)
            break;
        fputs(shown ? " < " : ", from ", out);
        text_print(out, stack_function(catalog, stack)->name, width);
    }
    fputc('\n', out);
}

void print_comparison(const struct report *report, FILE *out)
{
    const struct comparison *comparison = &report->comparison;
    if (!report->is_compared)
        return;
    print_header(out, "\n%10s%10s%10s  What grew, compared with the other %s", "more", "in range",
                 "usually", format_duration(comparison->rest_ns).text);
    /* Functions and waits are one list, largest first. */
    const struct growth_list *functions = &comparison->functions, *waits = &comparison->waits;
    size_t function = 0, wait = 0;
    bool is_timed = report->summary.main->is_timed;
    while (function + wait < GROWTH_ROWS && (function < functions->count || wait < waits->count)) {
        bool is_function =
            wait == waits->count ||
            (function < functions->count && (!is_timed || growth_ns(&functions->items[function]) >=
                                                              growth_ns(&waits->items[wait])));
        const struct growth *growth =
            is_function ? &functions->items[function++] : &waits->items[wait++];
        print_growth(growth, is_function && !is_timed ? format_weight : format_duration, out);
        if (is_function) {
            print_with_callers(report->catalog, growth->stack, SCREEN_WIDTH - 32, out);
        } else if (growth->stack) {
            fputs("blocked in ", out);
            print_stack(out, report->catalog, 0, growth->stack, SCREEN_WIDTH - 43);
            fputc('\n', out);
        } else {
            fputs("blocked, in waits with no stack\n", out);
        }
    }
    const struct growth *preempted = &comparison->states[THREAD_PREEMPTED];
    bool lacked_cpu = growth_ns(preempted) > (report->range.end_ns - report->range.start_ns) / 20;
    if (lacked_cpu) {
        print_growth(preempted, format_duration, out);
        fputs("waiting for a CPU\n", out);
    }
    if (!function && !wait && !lacked_cpu)
        fprintf(out, "%32sNothing stands out.\n", "");
}
