/* The Python calls of a stack whose thread has run on since. Each native frame of the interpreter's
 * loop gives its innermost call (witness.h), and the outermost calls are those that are proved to
 * have stayed (steady.h). Whatever may lie between them is one unknown frame. */
#pragma once

#include "code/runtimes/python/steady.h"
#include "code/runtimes/python/witness.h"

/* All zeros is ready for use. */
struct python_late {
    struct python_witnesses witnesses;
    struct python_steady steady;
    VEC(struct python_innermost) innermost; /* For each loop of the stack at hand. */
};

/* Appends to `calls`, and returns whether none of them is unknown. */
bool python_late_find(struct python_late *late, const struct python_process *process,
                      const struct unwound_stack *stack, const struct python_loops *loops,
                      struct python_calls *calls);

/* The calls that a running thread is in now, when there is no native stack. They are the frames on
 * which two reads in a row agree, and then an unknown one if there were more. */
void python_late_peek(struct python_late *late, const struct python_process *process,
                      const struct unwound_stack *stack, struct python_calls *calls);

void python_late_free(struct python_late *late);
