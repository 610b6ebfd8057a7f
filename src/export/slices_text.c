#include "export/slices_text.h"

#include "base/file.h"
#include "base/text.h"
#include "export/stack_text.h"

enum { SLOWEST_ROWS = 4, THREAD_ROWS = 4, FRAME_ROWS = 4, NAME_WIDTH = 38 };

static const struct table {
    enum slice_kind kind;
    const char *title, *counted, *label;
} tables[] = {
    {SLICE_GPU, "GPU time by pass", "times", "GPU work:"},
    {SLICE_ZONE, "Zones", "times", "Zones:"},
    {SLICE_CALL, "Traced calls, by self time", "calls", "Traced calls:"},
    {SLICE_GAP, "Gaps in the traced calls", "times", "Trace gaps:"},
};

static void print_track(const struct catalog *catalog, uint32_t id, size_t width, FILE *out)
{
    const struct track *track = &catalog->tracks.items[id];
    char *name = must_format("%s%s%s%s%s%s", track->group, *track->group ? ": " : "", track->name,
                             *track->unit ? " (" : "", track->unit, *track->unit ? ")" : "");
    text_print(out, name, width);
    free(name);
}

void print_frame_times(const struct report *report, FILE *out)
{
    const struct slice_totals *totals = &report->summary.slices;
    if (totals->frames.count)
        print_header(out, "\n%10s%10s%10s%10s%10s%10s  Frame times", "frames", "a second", "median",
                     "90%", "99%", "slowest");
    for (size_t i = 0; i < MIN(totals->frames.count, FRAME_ROWS); i++) {
        const struct frame_times *times = &totals->frames.items[i];
        struct frame_statistics frames = frame_statistics(times);
        fprintf(out, "%10s%10.1f", format_weight(frames.count).text,
                (double)frames.count * 1e9 / (double)MAX(frames.total_ns, 1));
        print_time(out, frames.p50_ns);
        print_time(out, frames.p90_ns);
        print_time(out, frames.p99_ns);
        print_time(out, frames.longest_ns);
        fputs("  ", out);
        const struct track *track = &report->catalog->tracks.items[times->track];
        text_print(out, catalog_process_name(report->catalog, track->pid), 16);
        fprintf(out, " (%d)", track->pid);
        if (totals->frames.count > 1) {
            fputs(": ", out);
            text_print(out, track->name, 12);
        }
        fputc('\n', out);
    }
    if (totals->frames.count > FRAME_ROWS)
        fprintf(out, "%62s%zu more; --json lists them\n", "", totals->frames.count - FRAME_ROWS);
}

static void print_name(const struct catalog *catalog, const struct slice_total *total, FILE *out)
{
    const char *path =
        catalog->modules.items[catalog->functions.items[total->function].module].path;
    fputs("  ", out);
    if (*path) {
        text_print_padded(out, total->name, NAME_WIDTH);
        fputs("  ", out);
        text_print(out, path_base(path), 18);
    } else {
        text_print(out, total->name, SCREEN_WIDTH - 52);
    }
    fputc('\n', out);
}

static const char *title_of(const struct report *report, const struct table *table, size_t rows)
{
    size_t contexts = table->kind == SLICE_GPU
                          ? slice_totals_contexts(&report->summary.slices, report->catalog)
                          : 0;
    if (!contexts)
        return table->title;
    return contexts == rows ? "GPU time by context" : "GPU time by pass or context";
}

static void print_table(const struct report *report, const struct table *table, size_t rows,
                        FILE *out)
{
    const struct slice_totals *totals = &report->summary.slices;
    struct slice_list list = slice_totals_sorted(totals, table->kind, slice_by_self);
    if (!list.count)
        return;
    begin_header(out);
    /* With several series of frames, there is no telling whose the work is. */
    bool is_by_frame =
        totals->frames.count == 1 && (table->kind == SLICE_GPU || table->kind == SLICE_ZONE);
    uint64_t frames = is_by_frame ? totals->frames.items[0].lengths_ns.count + 1 : 0;
    fprintf(out, "\n%10s%10s%10s%10s%s  %s", "self", "total", table->counted, "longest",
            frames ? "   a frame" : "", title_of(report, table, list.count));
    /* A trace's buffer holds much less than the window does, and --memory may have cut the rest. */
    struct range span = totals->spans[table->kind], range = report->range;
    uint64_t reach_ns = (table->kind == SLICE_CALL ? span.end_ns : range.end_ns) - span.start_ns;
    if (table->kind != SLICE_GAP && reach_ns < (range.end_ns - range.start_ns) / 4 * 3)
        fprintf(out, " (%s from +%s)", format_duration(span.end_ns - span.start_ns).text,
                format_duration(minus(span.start_ns, report->input->info.start_ns)).text);
    end_header(out);
    size_t shown = list.count > rows + 1 ? rows : list.count;
    for (const struct slice_total *total = list.items; total < list.items + shown; total++) {
        print_time(out, total->self_ns);
        print_time(out, total->total_ns);
        fprintf(out, "%10s%10s", format_weight(total->count).text,
                total->whole_count ? format_duration(total->longest_ns).text : "-");
        if (frames)
            print_time(out, total->total_ns / frames);
        print_name(report->catalog, total, out);
    }
    if (shown < list.count)
        fprintf(out, "%42s%s more; --json lists them\n", "", format_count(list.count - shown).text);
    vec_free(&list);
}

void print_slices(const struct report *report, size_t rows, FILE *out)
{
    for (const struct table *table = tables; table < tables + COUNT_OF(tables); table++)
        print_table(report, table, rows, out);
}

void print_slowest_calls(const struct report *report, FILE *out)
{
    struct slice_list list =
        slice_totals_sorted(&report->summary.slices, SLICE_CALL, slice_by_longest);
    /* What is called once is mostly main() and its like, which say nothing. */
    uint64_t least_count = 1;
    vec_each (total, &list)
        least_count = total->whole_count > 1 ? 2 : least_count;
    size_t shown = 0;
    vec_each (total, &list) {
        if (total->whole_count < least_count || !total->longest_ns || shown == SLOWEST_ROWS)
            continue;
        if (!shown++)
            print_header(out, "\n%10s%10s%10s%10s  Slowest calls", "took", "usually", "at",
                         "thread");
        print_time(out, total->longest_ns);
        uint64_t others = total->whole_count - 1;
        char *offset = must_format(
            "+%s",
            format_duration(minus(total->longest_start_ns, report->input->info.start_ns)).text);
        fprintf(out, "%10s%10s%10d",
                others ? format_duration((total->whole_ns - total->longest_ns) / others).text : "-",
                offset, report->catalog->threads.items[total->longest_thread].tid);
        print_name(report->catalog, total, out);
        free(offset);
    }
    vec_free(&list);
}

static int by_instructions(const void *left, const void *right)
{
    const struct thread_total *a = left, *b = right;
    return ORDER(b->instructions, a->instructions) ?: ORDER(a->thread, b->thread);
}

void print_instructions(const struct report *report, FILE *out)
{
    if (!report->summary.has_instructions)
        return;
    struct thread_list threads = summary_threads(&report->summary);
    vec_sort(&threads, by_instructions);
    print_header(out, "\n%20s  Thread", "instructions");
    for (size_t i = 0; i < MIN(threads.count, THREAD_ROWS); i++) {
        const struct thread *thread = &report->catalog->threads.items[threads.items[i].thread];
        fprintf(out, "%20s  ", format_count(threads.items[i].instructions).text);
        text_print(out, thread->name, 32);
        fprintf(out, "%s(%d)\n", *thread->name ? " " : "", thread->tid);
    }
    if (threads.count > THREAD_ROWS)
        fprintf(out, "%22s%zu more; --json lists them\n", "", threads.count - THREAD_ROWS);
    vec_free(&threads);
}

static void print_number(double number, FILE *out)
{
    if (number >= 1e4 && number < 1e18)
        fprintf(out, "%10s", format_weight((uint64_t)(number + 0.5)).text);
    else
        fprintf(out, " %9.*g", number < 0 ? 3 : 4, number);
}

void print_counters(const struct report *report, size_t rows, FILE *out)
{
    size_t count = 0;
    const struct slice_totals *totals = &report->summary.slices;
    vec_each (total, &totals->counters) {
        if (!total->count || count++ >= rows)
            continue;
        if (count == 1)
            print_header(out, "\n%10s%10s%10s%10s  Counters", "least", "mean", "most", "last");
        print_number(total->least, out);
        print_number(total->sum / total->weight, out);
        print_number(total->most, out);
        print_number(total->last, out);
        fputs("  ", out);
        print_track(report->catalog, (uint32_t)(total - totals->counters.items), SCREEN_WIDTH - 42,
                    out);
        fputc('\n', out);
    }
    if (count > rows)
        fprintf(out, "%42s%zu more; --json lists them\n", "", count - rows);
}

static void print_verdict(const struct explanation *explanation, FILE *out)
{
    struct gpu_verdict verdict = gpu_verdict(&explanation->gpu_waits, explanation->trigger.dur_ns);
    const struct {
        const char *key, *name;
        uint64_t ns;
    } shares[] = {{"gpu", "GPU", verdict.gpu_wait_ns},
                  {"display", "display", verdict.display_wait_ns},
                  {"cpu", "CPU", verdict.cpu_ns}};
    size_t first = 0;
    while (first + 1 < COUNT_OF(shares) && strcmp(shares[first].key, verdict.waited_on) != 0)
        first++;
    fprintf(out, "  It waited on the %s for %s", shares[first].name,
            format_duration(shares[first].ns).text);
    for (size_t i = 0; i < COUNT_OF(shares); i++)
        if (i != first && shares[i].ns > explanation->trigger.dur_ns / 10)
            fprintf(out, ", on the %s for %s", shares[i].name, format_duration(shares[i].ns).text);
    fprintf(out, "; the GPU was busy for %s\n", format_duration(verdict.gpu_busy_ns).text);
}

/* These overlap the call tree's rows, so they stay out of its column of times. */
static void print_largest(const struct explanation *explanation, const struct table *table,
                          size_t most, FILE *out)
{
    struct slice_list list =
        slice_totals_sorted(&explanation->summary.slices, table->kind, slice_by_self);
    for (size_t i = 0; i < MIN(list.count, most); i++) {
        const struct slice_total *total = &list.items[i];
        if (total->self_ns <= explanation->trigger.dur_ns / 20)
            break;
        fprintf(out, "  %-14s%s in ", i ? "" : table->label, format_duration(total->self_ns).text);
        text_print(out, total->name, 54);
        if (total->count > 1)
            fprintf(out, " (%s %s)", format_weight(total->count).text, table->counted);
        fputc('\n', out);
    }
    vec_free(&list);
}

void print_explained_slices(const struct report *report, const struct explanation *explanation,
                            size_t rows, FILE *out)
{
    if (report_has_gpu_verdict(report, explanation))
        print_verdict(explanation, out);
    for (const struct table *table = tables; table < tables + COUNT_OF(tables); table++)
        print_largest(explanation, table, rows, out);
}
