/* How an .rv file holds OA reports: as IGT's records. A block begins with the last correlations and
 * the last report of the one before, and ends with a correlation, so it can be read alone.
 *
 * A record is a u32 type, a u16 of padding, a u16 size that counts those 8 bytes, and a payload.
 * Type 1 is an OA report, 2 a lost report, 3 a lost buffer, and 0x10003 a correlation: a u64 time
 * and the u64 timestamp register. Type 0x20000 is our own, and comes first in a block. It has the
 * u32 context id of the repeated report, and u32 flags (1: the GPU was idle, whatever the id; 2:
 * some report has had the context-valid bit). */
#pragma once

#include "event/raw.h"

#define OA_RAW_FORMAT "i915"

enum oa_definition_key {
    OA_KEY_DEVICE = 1,   /* The version, device and topology records that begin IGT's files. */
    OA_KEY_COUNTERS = 2, /* Each is sized strings: symbol, units, data type, equation,
                          * availability, name, and perhaps more. */
    OA_KEY_STEP = 3,     /* A varint: the step of the tracks, in ns. */
};

extern const struct raw_format oa_raw_format;
