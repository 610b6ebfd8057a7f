/* Makes one module's patch plan: it chooses the functions to trace, has the patcher place them, and
 * writes the plan for the program and the functions' names for the recording.
 *
 * That takes about 40 ms for each MiB of code. It may be done on any thread. */
#pragma once

#include "source/calls/functions.h"
#include "source/calls/pattern.h"
#include "trigger/spec.h"

#define MAX_PATTERNS 128

struct call_plan {
    /* Set by the caller, and borrowed. The patterns are those that match the module. */
    struct module *module;
    const struct pattern *patterns[MAX_PATTERNS];
    size_t pattern_count;
    const struct trigger_list *triggers;
    uint32_t first_id;

    /* Set by call_plan_make(). */
    int fd; /* Of the patch plan; -1 if nothing is to be traced. */
    uint32_t size;
    struct buffer definition; /* The names of the functions, from `first_id` on. */
    uint64_t counts[VERDICT_END];
    bool is_instrumented;
    const char *refusal;            /* Why the whole module is untraced, as a clause; or NULL. */
    bool has_matched[MAX_PATTERNS]; /* For each of `patterns`. */
    bool is_timed[MAX_TRIGGERS];    /* It has the trigger's function, and times it exactly. */
    const char *why_not_timed[MAX_TRIGGERS]; /* It has it, but cannot. A clause. */
};

void call_plan_make(struct call_plan *plan);
void call_plan_free(struct call_plan *plan);
