/* Prints a recording of OA reports for `i915 read`, as text or CSV. The text is laid out as that of
 * IGT's i915-perf-reader, for the scripts that parse it. */
#pragma once

#include "input/i915.h"

struct oa_print_options {
    const char *counters; /* Symbols between commas, "all", "list" or NULL. */
    bool per_report, as_csv;
};

/* A failed write ends it early, and is left for the caller to find in `out`. */
int oa_print(struct oa_recording *recording, const struct oa_print_options *options, FILE *out,
             struct error *err);
