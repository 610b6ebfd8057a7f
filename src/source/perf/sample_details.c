#include "source/perf/sample_details.h"

void sample_details_add(struct sample_details *details, const struct sample_origin *origin,
                        struct event *event)
{
    details->args.count = 0;
    unsigned mode = origin->record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER)
        event->kind = SAMPLE_IN_GUEST;
}

void sample_details_free(struct sample_details *details)
{
    vec_free(&details->args);
}
