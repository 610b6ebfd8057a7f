/* A report says where the time went. It is a list of findings, each of which is computed once from
 * the input and then printed. docs/internals/adding-a-finding.md says how to add one. */
#pragma once

#include "analysis/between.h"
#include "analysis/groups.h"

enum report_form {
    REPORT_TEXT,  /* It fits on one screen. */
    REPORT_JSON,  /* All of it as one object. docs/reference/formats.md lists the fields. */
    REPORT_BRIEF, /* The few lines that follow a recording. */
};

struct report_options {
    enum report_form form;
    struct between between;
    uint64_t triggers_from_ns; /* Earlier triggers are not explained. */
    enum grouping by;
    bool omits_arguments; /* The target is only the program's name, for a report that is sent on. */
    struct range_list *explained; /* If set, it gets the span of all that is explained. */
};

/* Reads the input; again if there is a range, and again if there are triggers or frames to explain.
 * On failure it prints nothing. */
int report_write(struct input *input, struct report_options options, FILE *out, struct error *err);
