/* Draws the chains of waits behind the longest triggers. Each thread in a chain gets a slice that
 * says what it did meanwhile, and an arrow leads from the thread that waited to that slice. */
#pragma once

#include "export/perfetto/trace.h"
#include "input/input.h"

/* Reads the input again if any of the triggers has a length, and sorts the list. `event` names the
 * samples that say where running time went. */
int chains_draw(struct trace *trace, struct input *input, struct event_list *triggers,
                const char *event, struct error *err);
