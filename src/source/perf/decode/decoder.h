/* Turns perf records, in time order, into changes to the tasks and into events. */
#pragma once

#include "source/perf/decode/sample_details.h"

/* The stack that a thread had as it left a CPU. It comes just before the record of the switch. */
struct switch_out_stack {
    pid_t tid;
    struct raw_stack stack;
    struct frame_list frames;
};

struct decoder {
    struct tasks *tasks;
    const struct arch *arch;
    struct module *kernel;
    struct write_watches *watches; /* NULL unless the target is live. */

    char cache_line_apart[64]; /* Reader threads use the members above while these change. */
    struct sample_details details;

    uint64_t switch_count;
    struct frame_list frames;
    VEC(struct switch_out_stack) switch_out; /* By CPU. */
};

void decoder_free(struct decoder *decoder);

/* Mappings, names, births, deaths and switches. */
void decoder_sideband(struct decoder *decoder, const struct perf_record *record, uint32_t cpu);

/* A sample's stack, by stack_walk().
 * Several threads may call it while the tasks stand still. */
struct raw_stack decoder_walk(const struct decoder *decoder, const struct task *task,
                              const struct perf_record *record, const struct perf_event_attr *attr,
                              struct frame_list *frames);

/* What the caller may know of a sample already. */
struct sample_hints {
    uint32_t cpu;
    const struct raw_stack *stack; /* From decoder_walk(), or NULL. */
    const char *cgroup;
};

void decoder_sample(struct decoder *decoder, struct task *task, const struct perf_record *record,
                    const struct sampled_event *sampled, struct sample_hints hints);

/* Keeps a copy of the stack of a thread that is about to leave the CPU. */
void decoder_switch_out(struct decoder *decoder, const struct task *task,
                        const struct raw_stack *stack, uint32_t cpu);
