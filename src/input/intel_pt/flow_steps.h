/* The state of one period's decoding, and the steps that move it through the code from branch to
 * branch. flow.c takes them for a period's edges and for its events: interrupts, overflows, and
 * tracing that is turned on or off. */
#pragma once

#include "input/intel_pt/flow.h"

/* The CPU remembers this many calls, to say in one bit that a return went where expected. */
#define RETURN_STACK_SIZE 64

enum flow_state {
    FLOW_OFF, /* Tracing is off. */
    FLOW_ON,
    FLOW_SKIPS_KERNEL, /* Until a branch leads to user code. */
    FLOW_SKIPS_THREAD, /* Until the core runs another. */
    FLOW_DONE,
};

struct flow {
    const struct plan *plan;
    const struct period *period;
    struct block_cache *blocks;
    struct branch_log *log;
    struct pt_query_decoder *query;
    int status; /* From its last answer. */
    unsigned findings;

    enum flow_state state;
    struct code_block *block; /* The next to run, while tracing is on. */
    unsigned untraced_blocks;
    struct code_block *callers[RETURN_STACK_SIZE];
    unsigned caller_top, caller_count;

    uint64_t tsc, now_ns;
    struct timeslice owner;
    uint64_t owner_until_ns;
    struct block_set *set;
    enum pt_exec_mode mode;
    bool is_unsettled; /* The thread, space or mode may have changed since `set` was chosen. */
};

static inline void flow_log(struct flow *flow, enum branch_kind kind, struct code_block *block,
                            uint32_t detail)
{
    branch_log_add(flow->log, kind, block ? block_number(flow->blocks, block) : 0, detail);
}

static inline struct code_block *flow_block_after(struct flow *flow, struct code_block *block)
{
    return block->after ?: (block->after = block_at(flow->blocks, block->set, block->end));
}

struct branch_run flow_new_run(const struct flow *flow, struct timeslice timeslice);
void flow_set_time(struct flow *flow, uint64_t tsc);
struct timeslice flow_find_owner(const struct flow *flow, uint64_t *until_ns);
void flow_choose_set(struct flow *flow);

/* Tracing goes on at that address, in whichever thread is running by now. */
void flow_resume(struct flow *flow, uint64_t address, bool is_interrupt);

void flow_suspend(struct flow *flow, struct code_block *expected);

/* Logs a gap, and skips the rest of the thread's packets, which can no longer be followed. */
void flow_lose_track(struct flow *flow, enum gap_reason reason);

/* For a query that failed while tracing was on. */
void flow_fail(struct flow *flow, int error);

/* Looks up the running thread again, if needed. A core changes threads only in the kernel, so a
 * switch whose time falls in user code is only imprecise. */
void flow_settle_at(struct flow *flow, uint64_t address);

void flow_run_until_event(struct flow *flow);

/* Follows the code as far as it can with no packets. Returns true if it stopped before the
 * instruction at `address`. Otherwise it has lost the flow, or reached a branch that needs a
 * packet. */
bool flow_run_to(struct flow *flow, uint64_t address);

void flow_skip_branch(struct flow *flow);

/* The trace says that execution is at that address. */
void flow_arrive(struct flow *flow, uint64_t address, bool is_interrupt);
