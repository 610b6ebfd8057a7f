/* Finds the other side of a wait on a descriptor: who holds the far end of a pipe, eventfd or
 * socket, or a conflicting lock on a file. There is a blocker only if one process does.
 *
 * Processes that are not recorded are searched only for a wait of URGENCY_FIRED, only if no
 * recorded process holds it, and only if the kernel's wake event will not tell in time. */
#pragma once

#include "source/waits/wait.h"

/* Which descriptors threads have been seen to wait on. All zeros is an empty one. */
struct sightings {
    struct map by_tid;
};

void sightings_add(struct sightings *sightings, const struct wait *wait);
void sightings_forget(struct sightings *sightings, pid_t tid);
void sightings_free(struct sightings *sightings);

bool wait_may_have_peer(const struct wait *wait);

/* Gives the blocker, or all zeros. It returns false if it ran out of time, and a later call then
 * goes on from there. */
bool find_peer(struct survey *survey, const struct sightings *sightings, const struct wait *wait,
               struct blocker *blocker);
