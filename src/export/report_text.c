#include "export/report_text.h"

#include <inttypes.h>

#include "base/text.h"
#include "base/units.h"
#include "export/findings_text.h"
#include "export/hardware_text.h"
#include "export/loss_text.h"
#include "export/profile_text.h"
#include "export/slices_text.h"
#include "export/stack_text.h"
#include "export/threads_text.h"
#include "export/traced_modules.h"

enum {
    BRIEF_ROWS = 3,
    COUNTER_ROWS = 8,
    EXPLANATION_ROWS = 6,
    TREE_ROWS = 12,
    SHORT_TREE_ROWS = 6
};
enum { SLICE_ROWS = 8 };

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

static void print_rate(const struct recording_info *info, const struct profile *profile, FILE *out)
{
    struct sample_total total = profile->total;
    if (total.samples && total.weight == total.samples && !profile->is_timed)
        return; /* Each one was sampled. */
    if (info->sample_hz)
        fprintf(out, " at %" PRIu64 " Hz", info->sample_hz);
    else if (total.samples && total.weight)
        fprintf(out, ", one every %s",
                (total.weight == total.cpu_ns ? format_duration
                                              : format_weight)(total.weight / total.samples)
                    .text);
}

static void print_sampling(const struct report *report, FILE *out)
{
    const struct recording_info *info = &report->input->info;
    const struct summary *summary = &report->summary;
    /* It is a trace, or a GPU's counters. */
    if (!summary->samples && (!info->sample_event || summary->has_instructions)) {
        fputc('\n', out);
        return;
    }
    fprintf(out, ", %s sample%s of ", format_count(summary->samples).text,
            plural(summary->samples));
    if (summary->profiles.count > 1) {
        fprintf(out, "%zu events", summary->profiles.count);
    } else if (summary->profiles.count) {
        text_print(out, summary->profiles.items[0].event, 32);
        print_rate(info, summary->profiles.items, out);
    } else {
        text_print(out, report->input->only_event ?: info->sample_event ?: "the CPU", 32);
        print_rate(info, summary->main, out);
    }
    fputc('\n', out);
}

static void print_heading(const struct report *report, FILE *out)
{
    const struct recording_info *info = &report->input->info;
    text_print(out, info->target ?: report->input->name, SCREEN_WIDTH - 16);
    if (info->target_pid)
        fprintf(out, " (pid %" PRIu64 ")", info->target_pid);
    fprintf(out, "\n%s", format_duration(report->range.end_ns - report->range.start_ns).text);
    if (info->wall.other_ns)
        fprintf(out, " from %s",
                format_wall_time(clock_to_other(info->wall, report->range.start_ns)).text);
    if (report->range.end_ns - report->range.start_ns < info->end_ns - info->start_ns)
        fprintf(out, " (+%s)", format_duration(report->range.start_ns - info->start_ns).text);
    print_sampling(report, out);
    print_outcome(info, out);
    print_dropped(info, out);
}

/* Such an answer takes some of the tree's part of the screen. */
static bool has_pointed_answer(const struct report *report)
{
    const struct summary *summary = &report->summary;
    return report->is_compared || report->explanations.count || report->by ||
           summary->profiles.count > 1 || summary->branches.count;
}

void report_print(const struct report *report, FILE *out)
{
    print_heading(report, out);
    print_comparison(report, out);
    print_explanations(
        report, report->explanations.count > 2 ? EXPLANATION_ROWS / 2 : EXPLANATION_ROWS, out);
    print_marks(report, out);
    print_frame_times(report, out);
    print_slowest_frame(report, EXPLANATION_ROWS, out);
    print_slices(report, SLICE_ROWS, out);
    print_slowest_calls(report, out);
    print_traced_modules(&report->input->info, out);
    print_instructions(report, out);
    print_counters(report, report->input->info.sample_event ? COUNTER_ROWS : SIZE_MAX, out);
    print_events(report, out);
    print_groups(report, out);
    if (report->by != BY_PROCESS && report->by != BY_THREAD)
        print_threads(report, out);
    print_guests(report, out);
    print_branches(report, out);
    print_functions(report, out);
    print_tree(report, has_pointed_answer(report) ? SHORT_TREE_ROWS : TREE_ROWS, out);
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
    fprintf(out, "\n%s, %s thread%s",
            format_duration(report->range.end_ns - report->range.start_ns).text,
            format_count(threads.count).text, plural(threads.count));
    if (summary_has_states(&report->summary))
        fprintf(out, ": %s running, %s preempted, %s blocked",
                format_duration(state_ns[THREAD_RUNNING]).text,
                format_duration(state_ns[THREAD_PREEMPTED]).text,
                format_duration(state_ns[THREAD_BLOCKED]).text);
    fputc('\n', out);
    vec_free(&threads);
    print_top_functions(report, BRIEF_ROWS, out);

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
        print_frame_times(report, out);
        print_slices(report, BRIEF_ROWS, out);
        if (report->input->info.sample_event)
            print_overview(report, out);
        else /* A device was recorded alone. */
            print_counters(report, COUNTER_ROWS, out);
        print_traced_total(&report->input->info, out);
        print_losses(report, 100, out);
        print_marks(report, out);
    }
    print_outcome(&report->input->info, out);
    print_dropped(&report->input->info, out);
}
