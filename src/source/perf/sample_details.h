/* What a sample carries besides its stack. All zeros is a new one. */
#pragma once

#include "source/perf/sampled_events.h"
#include "source/tasks.h"

struct sample_origin {
    const struct task *task;
    const struct perf_record *record;
    const struct sampled_event *sampled;
    const struct arch *arch;
    struct module *kernel;
};

struct sample_details {
    VEC(struct arg) args;
};

/* What it adds to the event lasts until the next call. */
void sample_details_add(struct sample_details *details, const struct sample_origin *origin,
                        struct event *event);
void sample_details_free(struct sample_details *details);
