/* Keeps the plans of a recording: one for each file that --calls chooses, shared by all processes
 * that load it. They are made in the background. It also gives the recording their names and their
 * account, and claims the triggers that they time. For the recorder's main thread. */
#pragma once

#include "source/calls/layout.h"
#include "source/calls/plan.h"
#include "source/source.h"

#define TRACER_FILE "librearview-calls.so"

struct planner;

struct planner *planner_new(const struct source_config *config, const struct source_host *host);

/* Also tells of any pattern that never fitted. */
void planner_free(struct planner *planner);

/* Readable when planner_collect() has work. */
int planner_fd(const struct planner *planner);

bool planner_wants_libraries(const struct planner *planner);

struct wanted_plan {
    struct planned *planned;
    uint32_t module; /* Its place in the request. */
};

struct wanted_plans {
    struct wanted_plan *items;
    size_t count, capacity;
};

/* Appends those of the request's modules that are chosen, and starts on the plans that are new. */
void planner_ask(struct planner *planner, pid_t pid, const struct plan_request *request,
                 struct wanted_plans *wanted);

/* Makes the plans for all that a process has mapped so far, waits for them, and claims their
 * triggers, so that the sampler need not be able to watch those. */
void planner_foresee(struct planner *planner, pid_t pid);

/* Takes in the plans that have been finished. */
void planner_collect(struct planner *planner);

/* NULL until it has been taken in. */
const struct call_plan *planned_plan(const struct planned *planned);

/* What came of it in one process. */
void planner_hear(struct planner *planner, struct planned *planned, enum plan_result result);
