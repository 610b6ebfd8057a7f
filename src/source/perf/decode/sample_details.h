/* What a sample carries besides its stack. All zeros is a new one. */
#pragma once

#include "source/perf/decode/cycle_time.h"
#include "source/perf/decode/lbr_stacks.h"
#include "source/perf/events/sampled_events.h"
#include "target/tasks.h"

struct sample_origin {
    const struct task *task;
    const struct perf_record *record;
    const struct sampled_event *sampled;
    const struct arch *arch;
    struct module *kernel;
};

struct sample_details {
    struct arg_list args;
    struct buffer texts;
    VEC(struct branch) branches;

    struct cycle_speeds cycle_speeds;
    struct lbr_stacks lbr_stacks;
    struct module *guest;
    struct frame_list frames;
    struct raw_stack stack;

    /* Each counter's last reading, plus one. When the newer fills up, the older is dropped. */
    struct map counts, older_counts;
    bool has_dropped_counts;
};

/* Adds arguments and branches, and replaces the stack of a sample that was taken in a guest or has
 * the hardware's call stack. All that lasts until the next call. */
void sample_details_add(struct sample_details *details, const struct sample_origin *origin,
                        struct event *event);
void sample_details_free(struct sample_details *details);
