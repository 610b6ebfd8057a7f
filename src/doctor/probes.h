/* The doctor's trials. Each gives a NULL cause if the facility works. */
#pragma once

#include "target/permissions.h"

#define WORKS ((struct diagnosis){0})

/* A child that computes, calls subject_function() and sleeps, over and over. */
void subject_function(void);

/* perf_probes.c */
struct diagnosis probe_sampling(pid_t subject);
struct diagnosis probe_sample_rate(pid_t subject);
struct diagnosis probe_kernel_frames(pid_t subject);
struct diagnosis probe_cycles(pid_t subject);
struct diagnosis probe_branches(pid_t subject);
struct diagnosis probe_switches(pid_t subject);
struct diagnosis probe_breakpoints(pid_t subject);
struct diagnosis probe_tracepoints(pid_t subject);
struct diagnosis probe_system_wide(pid_t subject);
struct diagnosis probe_cgroups(pid_t subject);
struct diagnosis probe_locked_memory(pid_t subject);

/* Of any process, which gets no samples from it. */
struct diagnosis probe_perf_attach(pid_t tid);

/* pt_probe.c */
struct diagnosis probe_intel_pt(pid_t subject);
