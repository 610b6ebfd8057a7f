/* What one trigger's breakpoints may cost the target. Its hits are charged to a balance that grows
 * with time. When that runs out the trigger is backed off, and it tries again after a while. */
#pragma once

#include "source/source.h"

struct hit_budget {
    int64_t balance_ns, timing_balance_ns;
    uint64_t retry_at_ns;                  /* While backed off; otherwise 0. */
    pid_t last_tid;                        /* Of the latest hit. */
    uint64_t starved_ns, starved_since_ns; /* Its past waits for a CPU in this tick; its present. */
};

struct hit_budget hit_budget_new(void);

/* For each hit, and each change of any thread's state. */
void hit_budget_note_hit(struct hit_budget *budget, pid_t tid);
void hit_budget_note_state(struct hit_budget *budget, const struct event *state);

/* Adds the income of a tick, once its hits have been charged, and backs off or ends a back-off.
 * `was_blind` says that a full ring has dropped hits. */
void hit_budget_settle(struct hit_budget *budget, const struct source_host *host, size_t trigger,
                       const struct trigger_spec *spec, struct range tick, bool was_blind);

/* Whether to turn a breakpoint on during a back-off, for a call that has seemed slow for so long.
 */
bool hit_budget_allows_check(const struct hit_budget *budget, const struct triggers *triggers,
                             size_t trigger, uint64_t unsure_ns);

/* For when the breakpoints could not be turned on yet. */
void hit_budget_retry_soon(struct hit_budget *budget, uint64_t now_ns);

/* Charges a tick's timing of the returns of short calls, and returns whether to do more of that. */
bool hit_budget_allows_timing(struct hit_budget *budget, int64_t cost_ns, struct range tick,
                              bool is_timing);
