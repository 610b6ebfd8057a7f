/* Keeps a page small enough to send and to draw. Each kind of item has a limit near the spikes, and
 * the same again away from them. Past it, time is cut into grains, and what lies inside one grain
 * is merged. The grain doubles until the items fit.
 *
 * States, samples and losses are added up by stack, so totals stay exact, and only their order
 * within a grain is lost. Neighbouring slices become one, without those inside them. A counter
 * keeps its least, greatest and last values. */
#pragma once

#include "export/html/lanes.h"

/* Call this for each item that has been added. It thins whenever there are twice too many. */
void thinning_note(struct lanes *lanes, enum lane_kind kind, const struct item *item);

/* Call this after the last item. */
void thinning_finish(struct lanes *lanes);
