/* Turns a sample's count of cycles into CPU time. In frequency mode the kernel keeps changing the
 * period, so that one sample may stand for a thousand times as much as the next. No record has the
 * CPU's speed; it is worked out from the time between each thread's samples. All zeros is new. */
#pragma once

#include "source/perf/decode/record.h"
#include "source/perf/events/sampled_events.h"
#include "target/tasks.h"

struct cycle_speeds {
    struct map by_event; /* Each kind of core has an event, and a speed, of its own. */
};

/* The CPU time that a sample of any event stands for. Give it every sample, in time order. */
uint64_t sample_cpu_ns(struct cycle_speeds *speeds, struct task *task,
                       const struct perf_record *record, const struct sampled_event *sampled);
void cycle_speeds_free(struct cycle_speeds *speeds);
