/* Finds who woke a blocked thread where eBPF is missing, from the tracepoint sched:sched_waking. It
 * fires in the waker's context, so it must be opened on whole CPUs. It cannot tell a timer from
 * another interrupt, nor who sent a loopback packet. */
#pragma once

#include "source/ebpf/actors.h"
#include "source/perf/access.h"
#include "source/perf/events/tracepoint.h"
#include "target/tasks.h"

struct known_waker {
    struct ebpf_actor actor;
    uint64_t until_ns;
};

/* All zeros is a new one. */
struct wakers {
    struct tracepoint *waking;
    int probe_fd; /* Kept, because closing a tracepoint's last event waits for every CPU. */
    struct known_waker known[64]; /* By tid. Reading a name from /proc takes 10 us. */
};

/* Gives the event, which samples TID, TIME and RAW. False if it is not permitted or not there, and
 * inside a PID namespace, where the tracepoint's thread ids are not ours. */
bool wakers_plan(struct wakers *wakers, const struct perf_access *access, clockid_t clock,
                 struct perf_event_attr *attr);

/* Sends EVENT_WAKE if the sample's woken thread is one of the tasks, and blocked. */
void wakers_sample(struct wakers *wakers, const struct tasks *tasks,
                   const struct perf_record *record);

void wakers_free(struct wakers *wakers);
