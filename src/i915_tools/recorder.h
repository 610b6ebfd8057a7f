/* The recorder behind `i915 record`, which writes IGT's format: to a file as it goes, or from a
 * circular buffer on command. */
#pragma once

#include "source/i915/stream.h"

struct oa_recorder_options {
    uint64_t period_ns, poll_ns, correlation_ns;
    clockid_t clock;
    uint64_t ring_bytes; /* With 0, there is no ring and no FIFO. */
    const char *fifo;
    const char *output; /* With a ring: NULL, or where to dump it at the end. */
};

/* Records until a signal or a command ends it. */
int oa_recorder_run(const struct oa_recorder_options *options, struct gpu *gpu,
                    const struct oa_set *set, struct error *err);
