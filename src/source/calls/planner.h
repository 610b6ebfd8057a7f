/* Keeps the patch plans of a recording. There is one for each file that --calls chooses, shared by
 * all the processes that load the file, and a background thread makes it. When a plan is finished,
 * the planner stores the names of its functions and a summary of the module in the recording.
 * Only the plans that were used last stay in memory.
 *
 * Every function here is for the recorder's main thread. */
#pragma once

#include "base/vec.h"
#include "source/calls/layout.h"
#include "source/calls/plan.h"
#include "source/source.h"

#define TRACER_FILE "librearview-calls.so"

struct planner;

struct planner *planner_new(const struct source_config *config, const struct source_host *host);

/* Also warns about each pattern that matched nothing. */
void planner_free(struct planner *planner);

/* Readable when planner_collect() has work. */
int planner_fd(const struct planner *planner);

bool planner_wants_libraries(const struct planner *planner);

struct wanted_plan {
    struct plan_job *job;
    uint32_t module; /* Its place in the request. */
};

NAMED_VEC(wanted_plans, struct wanted_plan);

/* Until then, its plans stay in the cache. */
void wanted_plans_free(struct wanted_plans *wanted);

/* Appends those of the request's modules that are chosen, and starts on the plans that are new. */
void planner_request(struct planner *planner, pid_t pid, const struct plan_request *request,
                     struct wanted_plans *wanted);

/* Makes the plans for all that a process has mapped so far, waits for them, and claims their
 * triggers, so that the sampler need not be able to watch those. */
void planner_plan_ahead(struct planner *planner, pid_t pid);

/* Takes in the plans that have been finished. */
void planner_collect(struct planner *planner);

/* NULL until planner_collect() has taken the plan in. */
const struct call_plan *plan_job_result(const struct plan_job *job);

/* Records whether one process could apply the plan, and tells the user why if it could not. */
void planner_take_result(struct planner *planner, struct plan_job *job, enum plan_result result);
