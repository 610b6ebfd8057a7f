/* Tries events on this process, so that a refusal comes before the target starts, and settles what
 * the user left to the hardware: precision, guests and the extras of branch records. */
#pragma once

#include "source/perf/events/event_choice.h"

/* `group` is one group, leader first, and each `leader` counts from there. A weak group that does
 * not open whole is parted. */
int event_probe_group(struct event_choices *group, bool inherits, struct sampled_events *owner,
                      struct error *err);
