#include "source/perf/breakpoints/budget.h"

#include "base/units.h"

/* Each trigger may take this share of one CPU, and this much at once. */
#define BUDGET_PERCENT 10
#define BURST_NS ((int64_t)(20 * MILLISECOND))

/* A retry has only to find out whether the point is still hot. */
#define RETRY_NS (2 * SECOND)
#define RETRY_BURST_NS (BURST_NS / 8)

/* While it is backed off, it may take this share to check on calls that seem slow. */
#define CHECKING_BUDGET_PERCENT 2

/* Backed off, A..B has no labels, so its breakpoints go on until they take this share of any one
 * thread's time. */
#define SPAN_BUDGET_PERCENT 25

/* Timing the returns of short calls only serves to know what is usual, and gets far less. */
#define TIMING_BUDGET_PERCENT 1
#define TIMING_BURST_NS ((int64_t)(5 * MILLISECOND))

struct hit_budget hit_budget_new(void)
{
    return (struct hit_budget){.balance_ns = BURST_NS};
}

void hit_budget_note_hit(struct hit_budget *budget, pid_t tid)
{
    budget->last_tid = tid;
    budget->starved_since_ns = 0;
}

void hit_budget_note_state(struct hit_budget *budget, const struct event *state)
{
    if (budget->last_tid != state->tid)
        return;
    budget->starved_ns += minus(state->time_ns, budget->starved_since_ns ?: state->time_ns);
    budget->starved_since_ns = state->state.state == THREAD_PREEMPTED ? state->time_ns : 0;
}

static uint64_t elapsed_ns(struct range tick)
{
    return MIN(tick.end_ns - tick.start_ns, SECOND);
}

/* A thread that must wait for a CPU would otherwise spend all that it does get in traps. And while
 * a ring overflows, the hits that it drops cannot be charged. */
static uint64_t paying_time_ns(struct hit_budget *budget, struct range tick, bool was_blind)
{
    if (budget->starved_since_ns) {
        budget->starved_ns += minus(tick.end_ns, budget->starved_since_ns);
        budget->starved_since_ns = tick.end_ns;
    }
    uint64_t starved_ns = budget->starved_ns;
    budget->starved_ns = 0;
    if (budget->retry_at_ns)
        return elapsed_ns(tick);
    return was_blind ? 0 : minus(elapsed_ns(tick), starved_ns);
}

static void note_backing_off(const struct source_host *host, const struct trigger_spec *spec)
{
    source_note(
        host,
        "%s is %s so often that watching it would cost the target over %d%% of a CPU, so it "
        "is backed off while that lasts: %s; --on-stall and --on-busy have no such cost",
        spec->type->subject == SUBJECT_FRAME ? "the swap function" : spec->name,
        spec->end ? "passed" : "called", spec->end ? SPAN_BUDGET_PERCENT : BUDGET_PERCENT,
        spec->end ? "only spans well past the limit are seen, and none in Go or if the end also "
                    "comes without the start"
        : spec->type->subject == SUBJECT_FRAME ? "only frames well past the limit are seen"
        : spec->type->subject == SUBJECT_ENTRY
            ? "some calls are missed"
            : "calls only a little past the limit may be missed");
}

void hit_budget_settle(struct hit_budget *budget, const struct source_host *host, size_t trigger,
                       const struct trigger_spec *spec, struct range tick, bool was_blind)
{
    uint64_t percent = spec->end             ? SPAN_BUDGET_PERCENT
                       : budget->retry_at_ns ? CHECKING_BUDGET_PERCENT
                                             : BUDGET_PERCENT;
    uint64_t income_ns = paying_time_ns(budget, tick, was_blind) * percent / 100;
    budget->balance_ns = MIN(budget->balance_ns + (int64_t)income_ns, BURST_NS);
    if (budget->balance_ns < 0) {
        if (!budget->retry_at_ns)
            note_backing_off(host, spec);
        triggers_set_partial(host->triggers, trigger);
        budget->retry_at_ns = tick.end_ns + RETRY_NS;
    } else if (budget->retry_at_ns && tick.end_ns >= budget->retry_at_ns) {
        budget->retry_at_ns = 0;
        budget->balance_ns = MIN(budget->balance_ns, RETRY_BURST_NS);
    }
}

/* Samples keep showing a call whose frame cannot be watched, and only the breakpoint can tell one
 * long call from many short ones. The longer that has gone on, the more of the budget it may take.
 */
bool hit_budget_allows_check(const struct hit_budget *budget, const struct triggers *triggers,
                             size_t trigger, uint64_t unsure_ns)
{
    uint64_t limit_ns = triggers_limit_ns(triggers, trigger);
    return unsure_ns >= MAX(limit_ns / 4, triggers_sampling_period_ns(triggers) * 3 / 2) &&
           budget->balance_ns > (unsure_ns >= limit_ns / 2 ? -BURST_NS - (int64_t)unsure_ns : 0);
}

void hit_budget_retry_soon(struct hit_budget *budget, uint64_t now_ns)
{
    budget->retry_at_ns = now_ns + RETRY_NS / 8;
}

bool hit_budget_allows_timing(struct hit_budget *budget, int64_t cost_ns, struct range tick,
                              bool is_timing)
{
    int64_t income_ns = (int64_t)(elapsed_ns(tick) * TIMING_BUDGET_PERCENT / 100);
    budget->timing_balance_ns =
        MIN(budget->timing_balance_ns - cost_ns + income_ns, TIMING_BURST_NS);
    return budget->timing_balance_ns > (is_timing ? 0 : TIMING_BURST_NS / 2);
}
