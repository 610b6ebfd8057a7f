/* Who woke a blocked thread, from the tracepoint sched:sched_waking. The kernel gives it to the
 * waker's events, and also to those of the woken thread that are bound to the waker's CPU. So the
 * waker need not be recorded, but an event on any CPU (-1) sees only the wakes that it makes. */
#pragma once

#include "source/perf/access.h"
#include "source/perf/tracepoint.h"
#include "source/tasks.h"

/* All zeros is a new one. */
struct wakers {
    struct tracepoint *waking;
    int probe_fd; /* Kept, because closing a tracepoint's last event takes tens of milliseconds. */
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
