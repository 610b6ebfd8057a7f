/* Decides what to trace in one module, and makes all that the program and the recording need for
 * it. That takes about 40 ms for each MiB of code, so it is done once, and may be done on any
 * thread.
 */
#pragma once

#include "event/trigger.h"
#include "source/calls/functions.h"
#include "source/calls/pattern.h"

#define MAX_PATTERNS 128

struct call_plan {
    /* What is asked. The patterns are those that fit the module. */
    struct module *module;
    const struct pattern *patterns[MAX_PATTERNS];
    size_t pattern_count;
    const struct trigger_list *triggers;
    uint32_t first_id;

    /* The answer. */
    int fd; /* Of the patch plan; -1 if nothing is to be traced. */
    uint32_t size;
    struct buffer definition; /* The names of the functions, from `first_id` on. */
    uint64_t counts[VERDICT_END];
    bool is_instrumented;
    const char *refusal;            /* A clause, or NULL. */
    bool has_matched[MAX_PATTERNS]; /* For each of `patterns`. */
    bool is_timed[MAX_TRIGGERS];    /* It has the trigger's function, and times it exactly. */
    const char *why_not_timed[MAX_TRIGGERS]; /* It has it, but cannot. A clause. */
};

void call_plan_make(struct call_plan *plan);
void call_plan_free(struct call_plan *plan);
