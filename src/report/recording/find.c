#include "report/find.h"
#include "report/recording/recording.h"

static void find(void *value, struct analysis *analysis)
{
    const struct input *input = analysis->input;
    const struct totals *totals = analysis->totals;
    const struct profile *first = totals->profiles.count ? totals->profiles.items : analysis->main;
    const char *asked_for = input->only_event ?: input->info.sample_event;
    struct amount total = first->total;
    bool has_rate = !total.count || total.weight != total.count || first->is_timed;
    char *target = analysis->options.omits_arguments ? info_program(&input->info)
                   : input->info.target              ? must_strdup(input->info.target)
                                                     : NULL;
    *(struct recording *)value = (struct recording){
        .title = target ?: input->name,
        .target = target,
        .event = analysis->main->total.count ? analysis->main->event : asked_for,
        .is_sampled =
            totals->sampled.count || (input->info.sample_event && !totals->has_instructions),
        .samples = totals->sampled.count,
        .event_count = totals->profiles.count,
        .only_event = total.count ? first->event : asked_for ?: "the CPU",
        .sample_hz = has_rate ? input->info.sample_hz : 0,
        .period = total.weight / MAX(total.count, 1),
        .has_period = has_rate && total.weight,
        .is_period_timed = total.weight == total.ns,
    };
}

static void release(void *value)
{
    free(((struct recording *)value)->target);
}

const struct finder recording_finder = {sizeof(struct recording), .find = find, release};
