/* Which events to open, and how large their rings are. */
#pragma once

#include "source/perf/events/sampled_events.h"
#include "source/perf/rings/ring_set.h"

/* Each has rings of its own, so that a flood of stacks cannot crowd out a mapping or a switch. But
 * without privilege each role takes an event for each thread on each CPU. Where that is many, the
 * sampled event gives the sideband too, and RINGS_SIDEBAND has no rings. */
enum ring_role {
    RINGS_SIDEBAND,
    RINGS_SAMPLES,
    RINGS_SWITCH_OUT, /* Stacks at context switches; only where the kernel may be sampled. */
    RINGS_HITS,       /* Of breakpoints; only with triggers on functions. */
    RINGS_SWITCHES,   /* Only where eBPF logs them. Otherwise they are in RINGS_SIDEBAND. */
    RING_ROLE_COUNT
};

/* The smallest sample buffer that holds several samples. */
uint64_t plan_smallest_buffer(uint64_t stack_size);

struct plan {
    struct ring_set *ring_sets; /* RING_ROLE_COUNT of them. */
    struct buffer_budget *budget;
    struct sampled_events *sampled;
    const struct perf_access *access;
    const struct pid_list *cpus; /* Those that get rings. */
    const struct sampler_options *options;
    const struct source_config *config;
    const struct source_host *host;
    size_t thread_count; /* How many are to be attached to. */
};

/* Fills in the attributes and the budget, and opens the CPUs' rings. Those whose size the user left
 * open shrink to fit the limit on locked memory. */
int plan_rings(const struct plan *plan, struct error *err);

/* Returns -1. */
int plan_explain_memlock(uint64_t size_bytes, struct error *err);
