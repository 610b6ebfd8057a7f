/* How traced calls are stored, and their decoder. Numbers are varints, and texts end with a NUL.
 *
 * A stream is one thread, until it ends or calls exec. A definition names one module's functions,
 * and its key is the id of the first. It has the module's path and its build id in hex, and then
 * each function's address in the file and its mangled name, which may be empty.
 *
 * A block has three parts:
 *   1. Sized: pid, tid, and the block's number in its stream, from 0. More may follow.
 *   2. Sized: the ids of the calls that are open at its start, outermost first. A reader needs them
 *      only if it lacks the block before.
 *   3. Steps, to its end.
 *
 * A reader takes up to 8,192 open calls, and about 170 MiB of definitions. */
#pragma once

#include "base/buffer.h"
#include "event/raw.h"

#define CALL_FORMAT "calls"

/* A step is a varint: the nanoseconds since the last step, shifted, and one of these. These numbers
 * are stored in files. Add to them; never change them. */
enum call_step {
    STEP_END,    /* Of the innermost call. */
    STEP_CALL,   /* The function's id follows. */
    STEP_ASSUME, /* The same, for a call that began earlier. */
    STEP_CUT,    /* Every call is cut short. An enum call_cut follows. */
};

#define STEP_BITS 2

enum call_cut {
    CUT_NO_GAP,      /* The thread has ended, or has moved to another stack. */
    CUT_OVERWRITTEN, /* This and the rest open a gap until the next step. */
    CUT_NOT_DRAINED,
    CUT_PAUSED, /* Calls were dropped to keep a slow one. */
    CUT_END
};

/* A definition's key is the id of its first function. */
void call_format_begin_definition(struct buffer *definition, const char *path,
                                  const char *build_id);
void call_format_add_function(struct buffer *definition, uint64_t start, const char *symbol);

extern const struct raw_format call_format;
