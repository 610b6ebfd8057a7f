/* Turns a system call and its arguments into what the thread waits on. */
#pragma once

#include "source/waits/wait.h"

/* Fills in what the wait is on, from its thread, start and call. `stack` may be NULL, and tells
 * which kind of lock a futex is. Without `may_search` it does nothing that takes milliseconds, and
 * may set `needs_search`. It may be called again for the same wait. */
void wait_find_object(struct survey *survey, const struct task *task, const struct raw_stack *stack,
                      bool may_search, struct wait *wait);

/* The texts point into the wait. */
struct wait_object wait_object_of(const struct wait *wait);
