/* Finds who woke a blocked thread, from the tracepoint sched:sched_waking. It fires in the waker's
 * context, so events on the target's threads see only wakers that are in the target too. Events on
 * whole CPUs see them all. (Older kernels also deliver it to the woken thread's events on that
 * CPU.) */
#pragma once

#include "source/perf/access.h"
#include "source/perf/events/tracepoint.h"
#include "target/tasks.h"

/* All zeros is a new one. */
struct wakers {
    struct tracepoint *waking;
    int probe_fd;      /* Kept, because closing a tracepoint's last event waits for every CPU. */
    uint64_t told[64]; /* The serials of recent waits, so that a wake that is delivered twice is
                          sent once. */
};

/* Gives the event, which samples TID, TIME and RAW. False if it is not permitted or not there, and
 * inside a PID namespace, where the tracepoint's thread ids are not ours. */
bool wakers_plan(struct wakers *wakers, const struct perf_access *access, clockid_t clock,
                 struct perf_event_attr *attr);

/* Sends EVENT_WAKE if the sample's woken thread is one of the tasks, and blocked. */
void wakers_sample(struct wakers *wakers, const struct tasks *tasks,
                   const struct perf_record *record);

void wakers_free(struct wakers *wakers);
