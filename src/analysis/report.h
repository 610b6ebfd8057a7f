/* All that a report says, ready for any format. */
#pragma once

#include "analysis/summary.h"
#include "input/input.h"

struct report {
    const struct input *input;
    const struct catalog *catalog;
    struct range range;
    struct summary summary;
};

/* Reads the input, which must outlive the report. Free the report even on failure. */
int report_make(struct report *report, struct input *input, struct error *err);
void report_free(struct report *report);
