/* The raw format of zones, counters, frames and GPU work. docs/reference/formats.md specifies it.
 */
#pragma once

#include "event/raw.h"

#define SLICE_FORMAT_NAME "slices"
#define SLICE_MAX_DEPTH 1024
#define SLICE_MAX_NAMES 32768

/* These numbers are stored in files. */
enum stored_slice_kind { STORED_ZONE, STORED_GPU, STORED_FRAME, STORED_KIND_END };

#define SLICE_OP_BITS 3

enum slice_op {
    SLICE_OP_END,
    SLICE_OP_BEGIN,
    SLICE_OP_BEGIN_DETAIL,
    SLICE_OP_COUNTER,
    SLICE_OP_COUNTER_TEXT,
    SLICE_OP_NAME,
    SLICE_OP_CUT,
    SLICE_OP_EXTRA,
};

enum slice_extra { SLICE_EXTRA_LOSS, SLICE_EXTRA_THREAD };

/* Reads one argument, as both the rings and this format pack it. Its texts point into the bytes. */
struct arg slice_read_arg(struct cursor *bytes);

extern const struct raw_format slice_format;
