#include "analysis/report.h"

#include "analysis/timeline.h"

int report_make(struct report *report, struct input *input, struct error *err)
{
    *report = (struct report){.input = input, .catalog = input->catalog};
    int result =
        timeline_read(input, RANGE_ALL, TIMELINE_AS_FINISHED, summary_sink(&report->summary), err);
    report->range = timeline_range(input, RANGE_ALL);
    return result;
}

void report_free(struct report *report)
{
    summary_free(&report->summary);
}
