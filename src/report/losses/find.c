#include "report/find.h"
#include "report/losses/losses.h"

static const char *const advice[UNSAMPLED_CAUSE_END] = {
    [UNSAMPLED_SHORT_THREADS] = "; short threads end between samples (raise -F)",
    [UNSAMPLED_KERNEL] = "; time in the kernel is sampled only for root",
    [UNSAMPLED_OTHER] = "",
};

static uint64_t cut_samples(const struct profile *profile, const struct catalog *catalog)
{
    uint64_t count = 0;
    vec_each (tally, &profile->stacks)
        count += catalog->stacks.items[tally->stack].complete ? 0 : tally->amount.count;
    return count;
}

static void find(void *value, struct analysis *analysis)
{
    struct losses *losses = value;
    const struct totals *totals = analysis->totals;
    const struct input *input = analysis->input;
    *losses = (struct losses){.events = totals->losses,
                              .running_ns = totals->state_ns[THREAD_RUNNING],
                              .sampled = totals->sampled,
                              .complete_samples = totals->sampled.count,
                              .main_samples = analysis->main->total.count,
                              .warnings = input->warnings.items,
                              .warning_count = input->warnings.count};
    for (enum unsampled_cause cause = 0; cause < UNSAMPLED_CAUSE_END; cause++) {
        vec_push(&losses->unsampled,
                 (struct unsampled_time){unsampled_cause_name(cause), advice[cause],
                                         totals->unsampled_ns[cause]});
        losses->unsampled_ns += totals->unsampled_ns[cause];
    }
    vec_each (profile, &totals->profiles)
        losses->complete_samples -= cut_samples(profile, analysis->catalog);
    /* Samples that were taken without stacks have lost nothing. */
    if (profile_has_stacks(analysis->main, analysis->catalog))
        losses->cut_samples = cut_samples(analysis->main, analysis->catalog);
    losses->are_cuts_common = losses->cut_samples > losses->main_samples / 100;
    bool could_copy_more = input->info.stack_size && input->info.stack_size < 64 * KIB;
    bool are_deep = analysis->main->too_deep_samples > losses->main_samples / 100;
    losses->cut_advice =
        are_deep && could_copy_more ? "; deep ones need a larger --stack-size" : "";
}

static void release(void *value)
{
    vec_free(&((struct losses *)value)->unsampled);
}

const struct finder losses_finder = {sizeof(struct losses), .find = find, .free = release};
