/* What this machine and this user allow of perf_event_open, and the reasons for a refusal. */
#pragma once

#include <elf.h>
#include <linux/perf_event.h>

#include "base/error.h"
#include "event/clock.h"
#include "source/perf/decode/record.h"

/* perf_event_attr.bp_len for a breakpoint on an instruction. */
#define BREAKPOINT_LENGTH (ARCH_NATIVE->elf_machine == EM_X86_64 ? sizeof(long) : 4)

struct perf_access {
    struct pid_list cpus;                              /* Those online. */
    bool kernel;                                       /* The kernel may be sampled. */
    bool counts_lost, removes_on_exec, samples_cgroup; /* Features of later kernels. */

    /* Breakpoints, tracepoints and PMUs refuse CLOCK_BOOTTIME. If this is set, events that ask for
     * it get CLOCK_MONOTONIC, and whoever reads them adds the difference. */
    bool converts_boot_clock;
};

/* Appends the CPUs that are "online" or "present". */
void cpus_find(const char *which, struct pid_list *cpus);

/* 0 if this process may open any event at all, or else the errno. */
int perf_try(void);

/* Finds out by trying events on this process. */
int perf_access_probe(struct perf_access *access, clockid_t clock, struct error *err);

/* The attributes that all our events share. It samples nothing yet. */
struct perf_event_attr perf_base_attr(const struct perf_access *access, clockid_t clock);

/* What an event is opened on. */
struct event_target {
    pid_t id; /* A thread; -1 for all; or a cgroup's descriptor. */
    bool is_cgroup;
};

/* Each gives a descriptor, or -1 with errno set. */
int perf_open(const struct perf_event_attr *attr, pid_t tid, int cpu);
int perf_open_on(const struct perf_event_attr *attr, struct event_target target, int cpu,
                 int group_fd);

/* Whole CPUs, confined to the cgroup in that folder unless it is NULL. Close `id` with
 * file_close(). */
int perf_target_cpus(struct event_target *target, const char *cgroup, struct error *err);

/* The limit on locked memory, which rings count against. UINT64_MAX if there is none. */
uint64_t memlock_limit(void);

/* Explains errno after an event could not be opened on that process. Returns -1. */
int perf_explain_attach(pid_t pid, struct error *err);
