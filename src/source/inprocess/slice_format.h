/* The raw format of zones, counters, frames and GPU work.
 *
 * A stream is a thread's ring, a GPU track or a series of frames. Times are on the recording's
 * clock, and there are no definitions. Numbers are varints, and texts end with a NUL.
 *
 * A block starts with its stored_slice_kind (others are skipped), its sequence number in the
 * stream, pid, tid, the track's group and name, and a sized list of the names of the slices that
 * are open, outermost first. A reader uses that list only if it has not seen the block before.
 *
 * Operations follow. Each starts with a number whose low three bits are a slice_op, and whose other
 * bits are the nanoseconds since the last one, or since the block's start. Its fields are:
 *
 *   END           None. The innermost slice ends.
 *   BEGIN         A name's number.
 *   BEGIN_DETAIL  Name, flow out, flow in, and a count of up to 64 arguments. Each is a byte (0
 *                 unsigned, 1 signed, 2 double, 3 text), a name, and 8 bytes or a text.
 *   COUNTER       A name's number, and a double in 8 bytes.
 *   COUNTER_TEXT  A name, and a double in 8 bytes.
 *   NAME          A number, and the name that it stands for in this block.
 *   CUT           None. The innermost slice's end was not seen.
 *   EXTRA         A slice_extra (others are skipped), and sized fields: a loss's count and reason,
 *                 or the tid of later events. */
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
