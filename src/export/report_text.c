#include "export/report_text.h"

#include <inttypes.h>

#include "analysis/call_tree.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "export/findings_text.h"
#include "export/stack_text.h"

enum {
    THREAD_ROWS = 5,
    SELF_ROWS = 6,
    TOTAL_ROWS = 4,
    TREE_ROWS = 12,
    WAIT_ROWS = 4,
    BRIEF_ROWS = 3
};
enum { EXPLANATION_ROWS = 6, SHORT_TREE_ROWS = 6, DEEPEST_INDENT = 10, NAME_WIDTH = 54 };

static void print_line(FILE *out, const char *label, const char *text)
{
    fputs(label, out);
    text_print(out, text, SIZE_MAX);
    fputc('\n', out);
}

static void print_outcome(const struct recording_info *info, FILE *out)
{
    if (!info->outcome)
        return;
    const char *signal = sigabbrev_np((int)info->outcome_code);
    if (strcmp(info->outcome, "killed") == 0)
        fprintf(out, "The command was killed by signal %" PRIu64 " (SIG%s).\n", info->outcome_code,
                signal ? signal : "RT");
    else
        fprintf(out, "The command exited with status %" PRIu64 ".\n", info->outcome_code);
}

static void print_dropped(const struct recording_info *info, FILE *out)
{
    if (info->dropped_by)
        fprintf(out, "Older history was dropped: this is the last %s of %s; %s keeps more.\n",
                format_duration(info->end_ns - info->start_ns).text,
                format_duration(minus(info->end_ns, info->began_ns)).text,
                strcmp(info->dropped_by, "memory") == 0 ? "a larger --memory" : "a longer --last");
}

static void print_heading(const struct report *report, FILE *out)
{
    const struct recording_info *info = &report->input->info;
    text_print(out, info->target ? info->target : "A program", SCREEN_WIDTH - 16);
    fprintf(out, " (pid %" PRIu64 ")\n%s", info->target_pid,
            format_duration(report->range.end_ns - report->range.start_ns).text);
    if (info->wall.other_ns)
        fprintf(out, " from %s",
                format_wall_time(clock_to_other(info->wall, report->range.start_ns)).text);
    if (report->range.end_ns - report->range.start_ns < info->end_ns - info->start_ns)
        fprintf(out, " (+%s)", format_duration(report->range.start_ns - info->start_ns).text);
    fprintf(out, ", %s sample%s of ", format_count(report->summary.samples).text,
            plural(report->summary.samples));
    text_print(out, info->sample_event ? info->sample_event : "the CPU", 32);
    fprintf(out, " at %" PRIu64 " Hz\n", info->sample_hz);
    print_outcome(info, out);
    print_dropped(info, out);
}

static void print_states(FILE *out, const uint64_t *state_ns)
{
    for (enum thread_state state = THREAD_RUNNING; state <= THREAD_BLOCKED; state++)
        print_time(out, state_ns[state]);
    fputs("  ", out);
}

static void print_threads(const struct report *report, FILE *out)
{
    struct thread_list threads = summary_threads(&report->summary);
    size_t shown = threads.count > THREAD_ROWS + 1 ? THREAD_ROWS : threads.count;
    uint64_t rest_ns[THREAD_STATE_END] = {0};
    fprintf(out, "\n%10s%10s%10s  Thread\n", "running", "preempted", "blocked");
    vec_each (total, &threads) {
        const struct thread *thread = &report->catalog->threads.items[total->thread];
        if (total >= threads.items + shown) {
            for (unsigned state = 0; state < THREAD_STATE_END; state++)
                rest_ns[state] += total->state_ns[state];
            continue;
        }
        print_states(out, total->state_ns);
        text_print(out, thread->name, 32);
        fprintf(out, thread->pid == thread->tid ? " (%d)\n" : " (%d, in %d)\n", thread->tid,
                thread->pid);
    }
    if (shown < threads.count) {
        print_states(out, rest_ns);
        fprintf(out, "%s more threads\n", format_count(threads.count - shown).text);
    }
    vec_free(&threads);
}

static void print_function(const struct report *report, uint32_t id, uint64_t ns, FILE *out)
{
    const struct function *function = &report->catalog->functions.items[id];
    print_time(out, ns);
    print_share(out, ns, report->summary.sampled_ns);
    fputs("  ", out);
    text_print_padded(out, function->name, NAME_WIDTH);
    fputs("  ", out);
    text_print(out, path_base(report->catalog->modules.items[function->module].path), 24);
    fputc('\n', out);
}

static void print_by_self(const struct report *report, const struct function_list *functions,
                          size_t rows, FILE *out)
{
    for (size_t i = 0; i < MIN(functions->count, rows) && functions->items[i].self_ns; i++)
        print_function(report, functions->items[i].function, functions->items[i].self_ns, out);
}

static void print_functions(const struct report *report, FILE *out)
{
    struct function_list functions = summary_functions(&report->summary, report->catalog);
    fputs("\nFunctions by self time\n", out);
    print_by_self(report, &functions, SELF_ROWS, out);
    fputs("Functions by total time\n", out);
    vec_sort(&functions, function_by_total_time);
    size_t rows = 0;
    vec_each (function, &functions)
        if (!function->is_wrapper && rows++ < TOTAL_ROWS)
            print_function(report, function->function, function->total_ns, out);
    vec_free(&functions);
}

static void print_tree(const struct report *report, FILE *out)
{
    /* Where there is a more pointed answer above, that takes some of the screen. */
    size_t max_rows =
        report->is_compared || report->explanations.count ? SHORT_TREE_ROWS : TREE_ROWS;
    struct tree_rows rows =
        call_tree(&report->summary, report->catalog,
                  (struct tree_options){.join_runs = true, .max_rows = max_rows});
    fputs("\nCall tree\n", out);
    vec_each (row, &rows) {
        int indent = 2 + 2 * (int)MIN(row->depth, DEEPEST_INDENT);
        print_time(out, row->total_ns);
        print_share(out, row->total_ns, report->summary.sampled_ns);
        fprintf(out, "%*s", indent, "");
        print_stack(out, report->catalog, row->first, row->last,
                    (size_t)(SCREEN_WIDTH - 18 - indent));
        fputc('\n', out);
    }
    vec_free(&rows);
}

static void print_site(const struct report *report, const struct wait_site *site, size_t width,
                       FILE *out)
{
    if (site->stack)
        print_stack(out, report->catalog, 0, site->stack, width);
    else
        fputs(site->total.longest_block_ns < 20 * MILLISECOND
                  ? "(short waits, whose stacks were not read)"
                  : "(waits whose stacks could not be read)",
              out);
    fputc('\n', out);
}

static void print_waits(const struct report *report, FILE *out)
{
    struct wait_list sites = summary_waits(&report->summary, report->catalog);
    if (sites.count)
        fprintf(out, "\n%10s%8s%10s  Where threads blocked\n", "blocked", "times", "longest");
    for (size_t i = 0; i < MIN(sites.count, WAIT_ROWS); i++) {
        const struct wait_site *site = &sites.items[i];
        print_time(out, site->total.blocked_ns);
        fprintf(out, " %7s", format_count(site->total.blocks).text);
        print_time(out, site->total.longest_block_ns);
        fputs("  ", out);
        print_site(report, site, SCREEN_WIDTH - 30, out);
    }
    if (sites.count > WAIT_ROWS)
        fprintf(out, "%30s%zu more place%s; --json lists them\n", "", sites.count - WAIT_ROWS,
                plural(sites.count - WAIT_ROWS));
    vec_free(&sites);
}

static void print_lost_events(const struct report *report, FILE *out)
{
    vec_each (loss, &report->summary.losses) {
        fprintf(out, "Loss: %s", format_count(loss->count).text);
        print_line(out, " ", loss->reason);
    }
}

/* A share of cut stacks under 1 in `one_cut_in` is not mentioned. Returns whether anything was. */
static bool print_losses(const struct report *report, uint64_t one_cut_in, FILE *out)
{
    const struct summary *summary = &report->summary;
    const struct recording_info *info = &report->input->info;
    print_lost_events(report, out);
    uint64_t unsampled_ns = summary_unsampled_ns(summary, info->sample_hz);
    if (unsampled_ns)
        fprintf(out, "Loss: %s of CPU time has no samples%s\n", format_duration(unsampled_ns).text,
                summary->losses.count ? ""
                : info->samples_kernel
                    ? "; threads shorter than the sampling period get none (raise -F)"
                    : "; time in the kernel is sampled only for root");
    uint64_t cut = summary_cut_samples(summary, report->catalog);
    bool has_cuts = cut > summary->samples / one_cut_in;
    if (has_cuts)
        fprintf(out, "Loss: %s of %s stacks are cut short of their root%s\n",
                format_count(cut).text, format_count(summary->samples).text,
                cut > summary->samples / 100 ? "; deep ones need a larger --stack-size" : "");
    return summary->losses.count || unsampled_ns || has_cuts;
}

void report_print(const struct report *report, FILE *out)
{
    print_heading(report, out);
    print_comparison(report, out);
    print_explanations(
        report, report->explanations.count > 2 ? EXPLANATION_ROWS / 2 : EXPLANATION_ROWS, out);
    print_marks(report, out);
    print_threads(report, out);
    if (report->summary.sampled_ns) {
        print_functions(report, out);
        print_tree(report, out);
    }
    print_waits(report, out);
    fputc('\n', out);
    if (!print_losses(report, UINT64_MAX, out))
        fputs("Loss: none\n", out);
    vec_each (note, &report->input->info.notes)
        print_line(out, "Note: ", *note);
}

static void print_overview(const struct report *report, FILE *out)
{
    const uint64_t *state_ns = report->summary.state_ns;
    struct thread_list threads = summary_threads(&report->summary);
    fprintf(out, "\n%s, %s thread%s: %s running, %s preempted, %s blocked\n",
            format_duration(report->range.end_ns - report->range.start_ns).text,
            format_count(threads.count).text, plural(threads.count),
            format_duration(state_ns[THREAD_RUNNING]).text,
            format_duration(state_ns[THREAD_PREEMPTED]).text,
            format_duration(state_ns[THREAD_BLOCKED]).text);
    vec_free(&threads);

    struct function_list functions = summary_functions(&report->summary, report->catalog);
    print_by_self(report, &functions, BRIEF_ROWS, out);
    vec_free(&functions);

    struct wait_list sites = summary_waits(&report->summary, report->catalog);
    if (sites.count && sites.items[0].total.blocked_ns > state_ns[THREAD_RUNNING] / 100) {
        print_time(out, sites.items[0].total.blocked_ns);
        fputs(" blocked  ", out);
        print_site(report, sites.items, SCREEN_WIDTH - 20, out);
    }
    vec_free(&sites);
}

void report_print_brief(const struct report *report, FILE *out)
{
    print_explanations(report, EXPLANATION_ROWS, out);
    if (report->explanations.count) {
        print_lost_events(report, out);
    } else {
        print_overview(report, out);
        print_losses(report, 100, out);
        print_marks(report, out);
    }
    print_outcome(&report->input->info, out);
    print_dropped(&report->input->info, out);
}
