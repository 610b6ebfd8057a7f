/* Finds a trigger's function among frames that have a name but no symbol to break at: those of a
 * JIT or an interpreter, and Go's inlined calls. */
#pragma once

#include "code/symbols/function_query.h"
#include "event/event.h"

static inline bool frame_is_named_by_runtime(const struct frame *frame)
{
    return frame->module->runtime || frame->module->is_view;
}

enum frame_match {
    FRAME_IS_OTHER,
    FRAME_IS_IT,
    FRAME_IS_UNKNOWN, /* Its runtime has no name for it, or none yet. */
};

/* `text` is the trigger's name as it was written, and `query` is that, parsed. */
enum frame_match named_frame_match(const struct raw_stack *stack, uint32_t at, uint64_t time_ns,
                                   const char *text, const struct function_query *query);
