/* Says what a futex is: which kind of lock, and its name. */
#pragma once

#include "source/waits/wait.h"

/* Fills in the wait's futex, kind and name, for a call of futex(). `stack` may be NULL. */
void futex_describe(struct survey *survey, const struct task *task, const struct raw_stack *stack,
                    struct wait *wait);

/* The name of a frame's function, without the prefixes that the C library gives its own copies. It
 * is empty if there is none. */
const char *plain_function_name(const struct frame *frame);

bool module_is_libc(const struct module *module);

/* The name of the runtime's own lock that the futex is part of, or NULL. `holder` gets an id in the
 * process's PID namespace, or 0. */
const char *runtime_lock(const struct task *task, uint64_t address, uint32_t *holder);

/* As much of a wait's stack as futex_describe() needs, for stack_release(). Without it, the words
 * of one lock would get different names. */
const struct raw_stack *futex_callers_retain(const struct raw_stack *stack);
