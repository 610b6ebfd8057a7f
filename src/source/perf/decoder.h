/* Turns perf records, in time order, into changes to the tasks and into events. */
#pragma once

#include "source/perf/record.h"
#include "source/tasks.h"

/* The stack that a thread had as it left a CPU. It comes just before the record of the switch. */
struct leaving_stack {
    pid_t tid;
    bool complete;
    struct frame_list frames;
};

struct decoder {
    struct tasks *tasks;
    const struct arch *arch;
    struct module *kernel;
    const char *event_name;
    uint64_t period_ns;
    bool weight_is_time;

    uint64_t switch_count;
    struct frame_list frames;
    VEC(struct leaving_stack) leaving; /* By CPU. */
};

void decoder_free(struct decoder *decoder);

/* Mappings, names, births, deaths and switches. */
void decoder_sideband(struct decoder *decoder, const struct perf_record *record, uint32_t cpu);

void decoder_sample(struct decoder *decoder, struct task *task, const struct perf_record *record,
                    const struct perf_event_attr *attr, uint32_t cpu);

/* A sample that was taken because the thread is about to leave the CPU. */
void decoder_leaving(struct decoder *decoder, struct task *task, const struct perf_record *record,
                     const struct perf_event_attr *attr, uint32_t cpu);
