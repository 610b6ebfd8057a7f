/* The options of `record --i915`. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct i915_options {
    const char *metric_set; /* NULL without --i915. */
    const char *card, *metrics_folder;
    uint64_t period_ns;
};

int i915_options_check(const struct i915_options *options, struct error *err);

/* "1" or "card1"; NULL gives GPU_ANY_CARD. */
int i915_parse_card(const char *text, int *card, struct error *err);
