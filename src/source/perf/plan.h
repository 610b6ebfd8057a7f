/* Which events to open, and how large their rings are. */
#pragma once

#include "source/perf/channel.h"
#include "source/perf/sampled_events.h"

/* Each has rings of its own, so that a flood of stacks cannot crowd out a mapping or a switch. */
enum channel_role {
    CHANNEL_SIDEBAND,
    CHANNEL_SAMPLES,
    CHANNEL_LEAVING, /* Stacks at context switches; only where the kernel may be sampled. */
    CHANNEL_HITS,    /* Of breakpoints; only with triggers on functions. */
    CHANNEL_COUNT
};

/* Fills in the attributes and opens the rings, which shrink to fit the limit on locked memory. */
int plan_channels(struct channel channels[CHANNEL_COUNT], const struct sampled_events *sampled,
                  const struct perf_access *access, const struct source_config *config,
                  const struct source_host *host, int epoll_fd, struct error *err);
