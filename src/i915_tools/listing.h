/* What `i915 read` prints. The text is laid out as that of IGT's reader, for the scripts that
 * parse it. */
#pragma once

#include "input/i915.h"

struct listing_options {
    const char *counters; /* Symbols between commas, "all", "list" or NULL. */
    bool per_report, as_csv;
};

/* A failed write ends it early, and is left for the caller to find in `out`. */
int listing_print(struct oa_recording *recording, const struct listing_options *options, FILE *out,
                  struct error *err);
