/* What this machine and this user allow of perf_event_open, and the reasons for a refusal. */
#pragma once

#include <linux/perf_event.h>

#include "base/error.h"
#include "event/clock.h"
#include "source/perf/decode/record.h"

struct perf_access {
    struct pid_list cpus; /* Those online. */
    bool kernel;          /* The kernel may be sampled. */
    bool cycles;          /* Every CPU can sample on hardware cycles. */
    bool counts_lost, removes_on_exec, samples_cgroup; /* Features of later kernels. */
};

/* 0 if this process may open any event at all, or else the errno. */
int perf_try(void);

/* Finds out by trying events on this process. */
int perf_access_probe(struct perf_access *access, clockid_t clock, struct error *err);

/* The attributes that all our events share. It samples nothing yet. */
struct perf_event_attr perf_base_attr(const struct perf_access *access, clockid_t clock);

int perf_open(const struct perf_event_attr *attr, pid_t tid, int cpu);

/* Explains errno after an event could not be opened on that process. Returns -1. */
int perf_explain_attach(pid_t pid, struct error *err);
