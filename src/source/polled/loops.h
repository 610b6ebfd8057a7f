/* Tells whether a call could be made again from the same stack. If it cannot, two stacks that agree
 * in their callers show one and the same call. */
#pragma once

#include "event/event.h"

/* False only if none of the callers of frame `at` has a jump from after its call to before it. */
bool callers_may_loop(const struct raw_stack *stack, uint32_t at);
