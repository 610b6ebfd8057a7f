#include "export/loss_text.h"

#include "export/stack_text.h"

enum { LOSS_ROWS = 6 };

void print_lost_events(const struct report *report, FILE *out)
{
    const struct summary *summary = &report->summary;
    for (size_t i = 0; i < MIN(summary->losses.count, LOSS_ROWS); i++) {
        begin_loss(out);
        fputs(format_count(summary->losses.items[i].count).text, out);
        print_line(out, " ", summary->losses.items[i].reason);
    }
    if (summary->losses.count > LOSS_ROWS) {
        begin_loss(out);
        fprintf(out, "%zu more; report --json lists them\n", summary->losses.count - LOSS_ROWS);
    }
}

static bool print_unsampled(const struct summary *summary, FILE *out)
{
    static const char *const advice[UNSAMPLED_CAUSE_END] = {
        [UNSAMPLED_SHORT_THREADS] = "; short threads end between samples (raise -F)",
        [UNSAMPLED_KERNEL] = "; time in the kernel is sampled only for root",
        [UNSAMPLED_OTHER] = "",
    };
    bool any = false;
    for (enum unsampled_cause cause = 0; cause < UNSAMPLED_CAUSE_END; cause++) {
        if (!summary->unsampled_ns[cause])
            continue;
        begin_loss(out);
        fprintf(out, "%s of %s of CPU time has no samples%s\n",
                format_duration(summary->unsampled_ns[cause]).text,
                format_duration(summary->state_ns[THREAD_RUNNING]).text, advice[cause]);
        any = true;
    }
    return any;
}

static bool print_cuts(const struct report *report, uint64_t one_cut_in, FILE *out)
{
    const struct profile *profile = report->summary.main;
    uint64_t cut = profile_cut_samples(profile, report->catalog), samples = profile->total.samples;
    /* Samples that were taken without stacks have lost nothing. */
    if (cut <= samples / one_cut_in || !profile_has_stacks(profile, report->catalog))
        return false;
    uint64_t stack_size = report->input->info.stack_size;
    bool could_copy_more = stack_size && stack_size < 64 * KIB;
    begin_loss(out);
    fprintf(out, "%s of %s stacks are cut short of their root%s\n", format_count(cut).text,
            format_count(samples).text,
            cut > samples / 100 && could_copy_more ? "; deep ones need a larger --stack-size" : "");
    return true;
}

bool print_losses(const struct report *report, uint64_t one_cut_in, FILE *out)
{
    print_lost_events(report, out);
    bool has_unsampled = print_unsampled(&report->summary, out);
    return print_cuts(report, one_cut_in, out) || has_unsampled || report->summary.losses.count;
}
