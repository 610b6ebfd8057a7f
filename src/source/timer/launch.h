/* Puts the timer sampler's library into a command that is about to be launched. */
#pragma once

#include "source/sampler.h"

/* The CPU time between samples: a whole number of the kernel's ticks. */
uint64_t timer_period_ns(const struct sampler_options *options);

uint64_t timer_ring_size(void);

/* Why no command could be sampled on this machine, as a clause; or NULL. */
const char *timer_machine_obstacle(void);

/* The same for this recording's target. */
const char *timer_obstacle(const struct source_config *config);

/* Only if there is no obstacle. */
void timer_prepare(const struct sampler_options *options, const struct source_config *config,
                   struct launch_environment *environment);
