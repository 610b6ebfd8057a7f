/* Tells from a blocked thread's stack whether it is waiting in its event loop, for input or a
 * timer. Descriptors cannot tell that: a wait for the display's answer is on the same connection.
 */
#pragma once

#include "event/event.h"

/* In doubt it is not, so that a wait for the network or the display stays part of its frame. */
bool stack_waits_for_events(const struct raw_stack *stack);

bool stack_waits_on_condition(const struct raw_stack *stack);
