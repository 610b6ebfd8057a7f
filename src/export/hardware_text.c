#include "export/hardware_text.h"

#include <inttypes.h>

#include "base/text.h"
#include "export/stack_text.h"

enum { EXIT_ROWS = 6, BRANCH_ROWS = 4, END_WIDTH = 33 };

static void print_exit(const struct vm_exit_total *exit, FILE *out)
{
    fprintf(out, "%10s", format_weight(exit->count).text);
    if (exit->ended) {
        print_time(out, exit->total_ns);
        print_time(out, exit->total_ns / exit->ended);
        print_time(out, exit->longest_ns);
    } else {
        fprintf(out, "%10s%10s%10s", "-", "-", "-");
    }
    fputs("  ", out);
    text_print(out, exit->reason, SCREEN_WIDTH - 42);
    fputc('\n', out);
}

void print_guests(const struct report *report, FILE *out)
{
    const struct profile *profile = report->summary.main;
    struct vm_exit_list exits = vm_exits_ranked(&report->summary.vm_exits);
    if (exits.count || profile->guest_samples)
        fputc('\n', out);
    if (exits.count)
        print_header(out, "%10s%10s%10s%10s  VM exits", "times", "total", "mean", "longest");
    for (size_t i = 0; i < MIN(exits.count, EXIT_ROWS); i++)
        print_exit(&exits.items[i], out);
    if (exits.count > EXIT_ROWS)
        fprintf(out, "%42s%zu more; --json lists them\n", "", exits.count - EXIT_ROWS);
    vec_free(&exits);
    if (profile->guest_samples) {
        fprintf(out, "In a guest: %.1f%% (%s of %s) of the samples of ",
                100.0 * (double)profile->guest_samples / (double)profile->total.samples,
                format_count(profile->guest_samples).text,
                format_count(profile->total.samples).text);
        text_print(out, profile->event, 32);
        fputc('\n', out);
    }
}

static void print_end(const struct catalog *catalog, const struct branch_end *end, FILE *out)
{
    char offset[16] = "";
    if (end->offset)
        snprintf(offset, sizeof offset, "+%#" PRIx32, end->offset);
    text_print(out, catalog->functions.items[end->function].name, END_WIDTH - strlen(offset));
    fputs(offset, out);
}

/* Frees the list. */
static void print_branch_list(const struct report *report, struct branch_list list, FILE *out)
{
    for (size_t i = 0; i < MIN(list.count, BRANCH_ROWS); i++) {
        const struct branch_total *branch = &list.items[i];
        fprintf(out, "%10s", format_weight(branch->count).text);
        print_share(out, branch->count, report->summary.branches.count);
        fprintf(out, "%10s  ", format_weight(branch->mispredicted).text);
        print_end(report->catalog, &branch->from, out);
        fputs(" -> ", out);
        print_end(report->catalog, &branch->to, out);
        fputc('\n', out);
    }
    vec_free(&list);
}

void print_branches(const struct report *report, FILE *out)
{
    const struct branches *branches = &report->summary.branches;
    if (!branches->count)
        return;
    print_header(out, "\n%10s%8s%10s  Hot branches", "taken", "share", "missed");
    print_branch_list(report, branches_hot(branches, report->catalog), out);
    if (!branches->mispredicted)
        return;
    print_header(out, "%30sMispredicted branches (%.1f%% of all)", "",
                 100.0 * (double)branches->mispredicted / (double)branches->count);
    print_branch_list(report, branches_mispredicted(branches), out);
}
