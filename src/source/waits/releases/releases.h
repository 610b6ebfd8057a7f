/* Decides which thread ended a wait, from the hits of probes. It makes no system call of its own.
 */
#pragma once

#include "source/waits/releases/probes.h"

/* The recent hits that concern some wait. All zeros is an empty one. */
struct releases {
    VEC(struct hit) hits;
    uint64_t missed_ns; /* When a probe last may have missed a hit. */
};

/* Takes the hit's stack. */
void releases_add(struct releases *releases, const struct hit *hit);

/* Drops the hits that are too old to end any wait from that time on. */
void releases_expire(struct releases *releases, uint64_t time_ns);

/* The hit that ended the wait, whose thread next ran at `end_ns`. NULL unless that is certain. It
 * lasts until the list next changes. */
const struct hit *releases_judge(struct releases *releases, struct survey *survey,
                                 const struct wait *wait, uint64_t end_ns);

/* The first fault that the thread finished within `lag_ns` after `end_ns`, or NULL. */
const struct hit *releases_fault(const struct releases *releases, pid_t tid, uint64_t end_ns,
                                 uint64_t lag_ns);

void releases_free(struct releases *releases);
