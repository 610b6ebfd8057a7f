/* How an .rv file holds OA reports: as IGT's records. A block begins with the last correlations and
 * the last report of the one before, and ends with a correlation, so it can be read alone. */
#pragma once

#include "event/raw.h"

#define OA_RAW_FORMAT "i915"

enum oa_definition_key {
    OA_KEY_DEVICE = 1,   /* As oa_device_put() writes it. */
    OA_KEY_COUNTERS = 2, /* As oa_set_put() does. */
    OA_KEY_STEP = 3,     /* A varint: the step of the tracks, in ns. */
};

extern const struct raw_format oa_raw_format;
