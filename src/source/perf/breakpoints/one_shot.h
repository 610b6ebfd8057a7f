/* Breakpoints in one thread that the kernel turns off at their first hit. So however often the
 * thread passes them, they cost it one trap each. All zeros is one that is not set. */
#pragma once

#include "source/perf/breakpoints/breakpoints.h"

struct one_shot {
    uint64_t since_ns; /* When it was set, or 0. */
    struct event_set events;
    struct ring ring;
};

/* Sets one at each of the sites. On failure errno says why. */
bool one_shot_set(struct one_shot *shot, const struct breakpoints *breakpoints, pid_t tid,
                  const struct site_list *sites);

/* Gives the first hit, if there has been one. */
bool one_shot_read(struct one_shot *shot, const struct breakpoints *breakpoints, uint64_t *address,
                   uint64_t *time_ns);

void one_shot_clear(struct one_shot *shot);
