/* Who woke a blocked thread, from the tracepoint sched:sched_waking. It reaches the events of
 * whatever was running at the time. Older kernels also give it to the woken thread's events on that
 * CPU, but later ones drop what comes to an event that is not running; there, only an event on a
 * whole CPU sees the wakes that come from outside the target. */
#pragma once

#include "source/perf/access.h"
#include "source/perf/events/tracepoint.h"
#include "target/tasks.h"

/* All zeros is a new one. */
struct wakers {
    struct tracepoint *waking;
    int probe_fd;      /* Kept, because closing a tracepoint's last event waits for every CPU. */
    uint64_t told[64]; /* The serials of recent waits: a wake can come from both threads' events. */
};

/* Gives the event, which samples TID, TIME and RAW. False if it is not permitted or not there, and
 * inside a PID namespace, where the tracepoint's thread ids are not ours. */
bool wakers_plan(struct wakers *wakers, const struct perf_access *access, clockid_t clock,
                 struct perf_event_attr *attr);

/* Sends EVENT_WAKE if the sample's woken thread is one of the tasks, and blocked. */
void wakers_sample(struct wakers *wakers, const struct tasks *tasks,
                   const struct perf_record *record);

void wakers_free(struct wakers *wakers);
