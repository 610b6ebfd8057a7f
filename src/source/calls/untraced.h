/* Tells the user of each program in the recording that runs without the call tracer, such as a
 * static one, or one whose parent cleared its environment. */
#pragma once

#include "base/vec.h"
#include "target/tasks.h"

/* Set the first, and leave the rest zero. */
struct untraced {
    struct note_sink notes;
    VEC(struct new_program) programs; /* Those that have yet to map the tracer. */
};

void untraced_follow(struct untraced *untraced, const struct task_change *change);
void untraced_tick(struct untraced *untraced, uint64_t now_ns);
void untraced_free(struct untraced *untraced);
