/* How traced calls are stored, and their decoder. docs/reference/formats.md specifies the bytes. */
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
    CUT_NO_GAP, /* The thread has ended, or has moved to another stack. */
    CUT_OVERWRITTEN,
    CUT_NOT_DRAINED,
    CUT_PAUSED,
    CUT_END
};

/* A definition's key is the id of its first function. */
void call_format_begin_definition(struct buffer *definition, const char *path,
                                  const char *build_id);
void call_format_add_function(struct buffer *definition, uint64_t start, const char *symbol);

extern const struct raw_format call_format;
