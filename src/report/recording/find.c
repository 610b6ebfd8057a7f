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
    *(struct recording *)value = (struct recording){
        .title = input->info.target ?: input->name,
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

const struct finder recording_finder = {sizeof(struct recording), .find = find};
