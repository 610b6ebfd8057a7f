/* Finds the client of a process that serves one connection. Such a process waits on a set, which
 * also holds what tells it of signals and of its parent's death. */
#pragma once

#include "source/waits/blockers/peers.h"

/* Fills in the wait's `client`, as far as it is not known yet. `urgency` is that of the trigger
 * which the wait may be part of. It returns false if it ran out of time, as find_peer() does. */
bool find_client(struct survey *survey, const struct sightings *sightings, struct wait *wait,
                 enum urgency urgency);
