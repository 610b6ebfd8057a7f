/* The events that a recording samples on. */
#pragma once

#include "source/perf/access.h"
#include "source/perf/events/name_list.h"
#include "source/perf/events/tracepoint.h"
#include "source/sampler.h"

/* How much CPU time a sample stands for. At most one event on a CPU accounts for it. */
enum sample_time {
    SAMPLE_TIME_NONE,
    SAMPLE_TIME_IS_WEIGHT, /* A clock: its period is in nanoseconds. */
    SAMPLE_TIME_OF_CYCLES, /* Its period, at the speed that decode/cycle_time.h finds. */
};

struct sampled_event {
    struct perf_event_attr attr;
    char *name;
    size_t leader; /* The index of its group's first event; its own if it is in no group. */

    enum sample_time time;

    uint64_t shown_regs;    /* Which of perf's registers become arguments of its samples. */
    char *const *reg_names; /* By bit, as the user wrote them; NULL for perf's names. */
    const struct tracepoint *tracepoint; /* Decodes its raw data; or NULL. */
    uint32_t lbr_depth;                  /* How many branches the hardware keeps; 0 if unknown. */

    struct name_list counted; /* The events whose counts its samples carry, itself first. */
    bool counts_by_cpu;       /* Those run on from one thread to the next. */

    struct pid_list cpus; /* Where its PMU is; empty for everywhere. */
};

struct sampled_events {
    struct sampled_event *items;
    size_t count, capacity;

    char **reg_names;
    VEC(struct tracepoint *) tracepoints;
    VEC(int) probe_fds; /* Closing a tracepoint's last event waits for every CPU. */
};

/* Whether its period is in nanoseconds. */
static inline bool attr_is_clock(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE && attr->config <= PERF_COUNT_SW_TASK_CLOCK;
}

static inline bool sampled_event_runs_on(const struct sampled_event *event, int cpu)
{
    return !event->cpus.count || pid_list_has(&event->cpus, cpu);
}

/* From -e, -F, -c, --regs and --branches. Every attribute is set but those that depend on the
 * scope: inherit, disabled and enable_on_exec. Each has PERF_SAMPLE_IDENTIFIER, _TID, _TIME and
 * _CPU and no other field of a record's trailer, so that they can share a ring. Free the list even
 * on failure. */
int sampled_events_plan(struct sampled_events *events, const struct perf_access *access,
                        const struct sampler_options *options, const struct source_config *config,
                        struct error *err);
void sampled_events_free(struct sampled_events *events);

/* The rate of an event that has none of its own: -F, or the default if the kernel allows it. */
uint64_t sampled_events_hz(const struct sampler_options *options);

/* Explains errno after this event could not be opened on a thread that others could. Returns -1. */
int sampled_event_explain(const struct sampled_event *event, struct error *err);

/* Adds what makes an event's samples carry a stack. */
struct perf_event_attr stack_sampling_attr(struct perf_event_attr attr,
                                           const struct perf_access *access, uint64_t stack_size);
