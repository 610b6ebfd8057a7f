#include "input/intel_pt/flow.h"

/* Code that runs this far with no branch that the trace decides is a loop with no way out. */
#define MAX_UNTRACED_BLOCKS 1024

/* A PLT stub has no more instructions than this. */
#define STUB_INSTRUCTIONS 3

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

static inline void log_branch(struct flow *flow, enum branch_kind kind, struct code_block *block,
                              uint32_t detail)
{
    branch_log_add(flow->log, kind, block ? block_number(flow->blocks, block) : 0, detail);
}

static inline struct code_block *block_after(struct flow *flow, struct code_block *block)
{
    return block->after ?: (block->after = block_at(flow->blocks, block->set, block->end));
}

static struct code_block *block_for(struct flow *flow, uint64_t address)
{
    return block_at(flow->blocks, flow->set, address);
}

static struct code_block *block_taken(struct flow *flow, struct code_block *block)
{
    return block->taken ?: (block->taken = block_at(flow->blocks, block->set, block->target));
}

static struct branch_run new_run(const struct flow *flow, struct timeslice timeslice)
{
    return (struct branch_run){timeslice.pid, timeslice.tid, flow->period->trace, timeslice.time_ns,
                               .is_timed = flow->period->start_ns != 0};
}

static void set_time(struct flow *flow, uint64_t tsc)
{
    flow->tsc = tsc;
    uint64_t time_ns = flow->period->start_ns ? plan_time(flow->plan, tsc) : 0;
    if (time_ns <= flow->now_ns)
        return;
    flow->now_ns = time_ns;
    branch_log_stamp(flow->log, time_ns, flow->state != FLOW_ON);
    flow->is_unsettled |= time_ns >= MIN(flow->owner_until_ns, flow->set->space->until_ns);
}

/* Takes libipt's answer to a query. False if it was an error. */
static inline bool answered(struct flow *flow, int status)
{
    if (status < 0)
        return false;
    flow->status = status;
    flow->untraced_blocks = 0;
    uint64_t tsc;
    if (pt_qry_time(flow->query, &tsc, NULL, NULL) >= 0 && tsc != flow->tsc)
        set_time(flow, tsc);
    return true;
}

static struct timeslice find_owner(const struct flow *flow, uint64_t *until_ns)
{
    const struct pt_capture *capture = flow->plan->capture;
    const struct pt_trace *trace = &capture->traces.items[flow->period->trace];
    const struct trace_origin *origin = flow->period->origin;
    size_t rank = vec_rank(&origin->timeslices, time_ns, flow->now_ns);
    *until_ns =
        rank < origin->timeslices.count ? origin->timeslices.items[rank].time_ns : UINT64_MAX;
    if (!capture->is_per_core)
        return (struct timeslice){0, trace->pid, trace->tid};
    return rank && flow->period->start_ns ? origin->timeslices.items[rank - 1]
                                          : (struct timeslice){0};
}

static void choose_set(struct flow *flow)
{
    uint64_t time_ns = flow->period->start_ns ? flow->now_ns : UINT64_MAX;
    flow->set = block_cache_set(
        flow->blocks, code_map_space(flow->blocks->code, flow->owner.pid, time_ns), flow->mode);
    flow->is_unsettled = false;
}

/* Tracing goes on at that address, in whichever thread is running by now. */
static void resume(struct flow *flow, uint64_t address, bool is_interrupt)
{
    flow->owner = find_owner(flow, &flow->owner_until_ns);
    choose_set(flow);
    if (!flow->owner.tid) {
        flow->state = FLOW_SKIPS_THREAD;
        flow->caller_count = 0;
        return;
    }
    flow->findings |= FLOW_FOUND_THREAD;
    branch_log_switch(flow->log, new_run(flow, flow->owner));
    flow->block = block_for(flow, address);
    if (flow->block->ending == BLOCK_MISSING && address_is_kernel(address)) {
        flow->findings |= FLOW_SKIPPED_KERNEL;
        flow->state = FLOW_SKIPS_KERNEL;
        return;
    }
    flow->state = FLOW_ON;
    if (flow->block->ending != BLOCK_MISSING)
        log_branch(flow, BRANCH_RESUME, flow->block, is_interrupt);
}

static void suspend(struct flow *flow, struct code_block *expected)
{
    log_branch(flow, BRANCH_SUSPEND, expected, 0);
    flow->state = FLOW_OFF;
}

/* Logs a gap, and skips the rest of the thread's packets, which can no longer be followed. */
static void lose_track(struct flow *flow, enum gap_reason reason)
{
    if (flow->owner.tid)
        log_branch(flow, BRANCH_GAP, flow->state == FLOW_ON ? flow->block : NULL, reason);
    flow->caller_count = 0;
    flow->state = FLOW_SKIPS_THREAD;
}

/* For a query that failed while tracing was on. */
static void fail(struct flow *flow, int error)
{
    if (error == -pte_eos && flow->period->ending != PERIOD_GOES_ON)
        suspend(flow, flow->block);
    else
        lose_track(flow, GAP_DECODE_ERROR);
    if (error != -pte_bad_query && error != -pte_bad_retcomp)
        flow->state = FLOW_DONE;
}

static inline void call(struct flow *flow, struct code_block *from, struct code_block *to)
{
    flow->callers[flow->caller_top++ % RETURN_STACK_SIZE] = from;
    flow->caller_count += flow->caller_count < RETURN_STACK_SIZE;
    log_branch(flow, BRANCH_CALL, to, block_number(flow->blocks, block_after(flow, from)));
    flow->block = to;
}

static void log_jump(struct flow *flow, const struct code_block *from, struct code_block *to)
{
    /* A stripped function's cold part has an FDE of its own, and only a conditional leads there. */
    if ((from->ending == BLOCK_CONDITIONAL && !*to->place.name) || to->ending == BLOCK_MISSING)
        return;
    /* Only longjmp and the unwinder jump into the middle of another file's function. */
    bool unwinds = from->ending == BLOCK_INDIRECT_JUMP && from->instructions > STUB_INSTRUCTIONS &&
                   from->place.module != to->place.module && to->place.function &&
                   to->place.function != to->place.address;
    log_branch(flow, unwinds ? BRANCH_UNWIND : BRANCH_JUMP, to, 0);
}

static inline void jump(struct flow *flow, const struct code_block *from, struct code_block *to)
{
    if (from->place.function != to->place.function)
        log_jump(flow, from, to);
    flow->block = to;
}

/* Runs a block whose branch needs no trace. False if it is of another kind. */
static inline bool run_direct(struct flow *flow, struct code_block *block)
{
    if (block->ending == BLOCK_CALL)
        call(flow, block, block_taken(flow, block));
    else if (block->ending == BLOCK_JUMP)
        jump(flow, block, block_taken(flow, block));
    else if (block->ending == BLOCK_GOES_ON)
        flow->block = block_after(flow, block);
    else
        return false;
    if (++flow->untraced_blocks > MAX_UNTRACED_BLOCKS)
        lose_track(flow, GAP_DECODE_ERROR);
    return true;
}

static bool is_unreadable(struct flow *flow, const struct code_block *block)
{
    if (block->ending < BLOCK_MISSING)
        return false;
    lose_track(flow, block->ending == BLOCK_MISSING ? GAP_MISSING_CODE : GAP_DECODE_ERROR);
    return true;
}

/* Looks up the running thread again, if needed. A core changes threads only in the kernel, so a
 * switch whose time falls in user code is only imprecise. */
static void settle_at(struct flow *flow, uint64_t address)
{
    uint64_t until_ns;
    if (address_is_kernel(address) && find_owner(flow, &until_ns).tid != flow->owner.tid) {
        suspend(flow, flow->block);
        resume(flow, address, false);
        return;
    }
    choose_set(flow);
    flow->block = block_for(flow, address);
}

static void run_indirect(struct flow *flow, struct code_block *block)
{
    uint64_t address;
    int status = pt_qry_indirect_branch(flow->query, &address);
    if (!answered(flow, status) || status & pts_ip_suppressed) {
        fail(flow, status < 0 ? status : -pte_bad_query);
        return;
    }
    if (block->ending == BLOCK_FAR) {
        suspend(flow, block_after(flow, block));
        resume(flow, address, true);
        return;
    }
    if (!block->taken || block->taken->place.address != address)
        block->taken = block_at(flow->blocks, block->set, address);
    struct code_block *to = flow->block = block->taken;
    if (block->ending == BLOCK_INDIRECT_CALL)
        call(flow, block, to);
    else if (block->ending == BLOCK_INDIRECT_JUMP)
        jump(flow, block, to);
    else
        log_branch(flow, BRANCH_RETURN, to, 0);
    if (flow->is_unsettled)
        settle_at(flow, address);
}

static inline void run_return(struct flow *flow, struct code_block *block)
{
    int is_compressed, status = pt_qry_cond_branch(flow->query, &is_compressed);
    if (status == -pte_bad_query) {
        /* The CPU drops a remembered call at every return, whether or not it was the one. */
        flow->caller_top -= flow->caller_count != 0;
        flow->caller_count -= flow->caller_count != 0;
        run_indirect(flow, block);
    } else if (!answered(flow, status) || !is_compressed || !flow->caller_count) {
        fail(flow, status < 0 ? status : -pte_bad_retcomp);
    } else {
        struct code_block *caller = flow->callers[--flow->caller_top % RETURN_STACK_SIZE];
        flow->caller_count--;
        flow->block = caller->set == flow->set ? caller->after : block_for(flow, caller->end);
        log_branch(flow, BRANCH_RETURN, flow->block, 0);
    }
}

/* Nearly all the time is spent here. */
static void run_until_event(struct flow *flow)
{
    while (flow->state == FLOW_ON && !(flow->status & (pts_event_pending | pts_eos))) {
        struct code_block *block = flow->block;
        flow->log->instructions += block->instructions;
        if (block->ending == BLOCK_CONDITIONAL) {
            int is_taken, status = pt_qry_cond_branch(flow->query, &is_taken);
            if (answered(flow, status))
                jump(flow, block, is_taken ? block_taken(flow, block) : block_after(flow, block));
            else
                fail(flow, status);
        } else if (block->ending == BLOCK_RETURN) {
            run_return(flow, block);
        } else if (!run_direct(flow, block) && !is_unreadable(flow, block)) {
            run_indirect(flow, block);
        }
    }
}

/* Follows the code as far as it can with no packets. Returns true if it stopped before the
 * instruction at `address`. Otherwise it has lost the flow, or reached a branch that needs a
 * packet. */
static bool run_to(struct flow *flow, uint64_t address)
{
    while (flow->state == FLOW_ON) {
        struct code_block *block = flow->block;
        if (address && block->place.address == address)
            return true;
        int count = block_count_before(flow->blocks, block, address);
        if (count >= 0) {
            flow->log->instructions += (uint64_t)count;
            flow->block = block_for(flow, address);
            return true;
        }
        flow->log->instructions += block->instructions;
        if (is_unreadable(flow, block) || !run_direct(flow, block))
            break;
    }
    return false;
}

/* The trace says that execution is at that address. */
static void arrive(struct flow *flow, uint64_t address, bool is_interrupt)
{
    uint64_t until_ns;
    if (flow->state == FLOW_OFF ||
        (flow->state == FLOW_SKIPS_KERNEL && !address_is_kernel(address)) ||
        (flow->state == FLOW_SKIPS_THREAD && find_owner(flow, &until_ns).tid != flow->owner.tid))
        resume(flow, address, is_interrupt);
}

static void skip_branch(struct flow *flow)
{
    int is_taken, status = pt_qry_cond_branch(flow->query, &is_taken);
    uint64_t address = 0;
    if (status == -pte_bad_query)
        status = pt_qry_indirect_branch(flow->query, &address);
    if (!answered(flow, status)) {
        if (status != -pte_eos && flow->state != FLOW_SKIPS_THREAD)
            lose_track(flow, GAP_DECODE_ERROR);
        flow->state = FLOW_DONE;
    } else if (address && !(status & pts_ip_suppressed)) {
        arrive(flow, address, false);
    }
}

/* --- The events in the trace, and the edges of the period. --- */

static void disable(struct flow *flow, const struct pt_event *event)
{
    bool has_arrived = run_to(flow, event->ip_suppressed ? 0 : event->variant.disabled.ip);
    if (flow->state != FLOW_ON)
        return;
    set_time(flow, event->tsc);
    struct code_block *block = flow->block;
    if (!has_arrived && (block->ending == BLOCK_RETURN || block->ending == BLOCK_FAR_RETURN)) {
        log_branch(flow, BRANCH_LEAVE, NULL, 0);
        flow->state = FLOW_OFF;
    } else {
        suspend(flow, has_arrived ? block : block_after(flow, block));
    }
}

/* An interrupt or an exception came before the instruction at `address`. */
static void interrupt(struct flow *flow, const struct pt_event *event, uint64_t address)
{
    if (run_to(flow, address)) {
        set_time(flow, event->tsc);
        suspend(flow, flow->block);
    } else if (flow->state == FLOW_ON) {
        lose_track(flow, GAP_DECODE_ERROR);
    }
}

static void overflow(struct flow *flow, const struct pt_event *event)
{
    if (flow->owner.tid)
        log_branch(flow, BRANCH_GAP, NULL, GAP_OVERFLOW);
    flow->caller_count = 0;
    flow->state = FLOW_OFF;
    set_time(flow, event->tsc);
    if (!event->ip_suppressed)
        resume(flow, event->variant.overflow.ip, false);
}

/* The event may come before the branch that it belongs to is run, or just after. */
static void change_mode(struct flow *flow, const struct pt_event *event)
{
    if (flow->mode == event->variant.exec_mode.mode)
        return;
    flow->mode = event->variant.exec_mode.mode;
    flow->is_unsettled = true;
    if (flow->state == FLOW_ON && flow->block->place.address == event->variant.exec_mode.ip)
        settle_at(flow, event->variant.exec_mode.ip);
}

static void take_event(struct flow *flow)
{
    struct pt_event event;
    int status = pt_qry_event(flow->query, &event, sizeof event);
    if (status < 0) {
        if (flow->state == FLOW_ON)
            fail(flow, status);
        flow->state = FLOW_DONE;
        return;
    }
    flow->status = status;
    event.tsc = event.has_tsc ? event.tsc : flow->tsc;
    switch (event.type) {
    case ptev_enabled:
        if (flow->state == FLOW_ON && !event.status_update) {
            log_branch(flow, BRANCH_GAP, flow->block, GAP_DECODE_ERROR);
            flow->state = FLOW_OFF;
        }
        set_time(flow, event.tsc);
        arrive(flow, event.variant.enabled.ip, false);
        break;
    case ptev_disabled:
        if (!event.status_update)
            disable(flow, &event);
        break;
    case ptev_async_disabled:
        interrupt(flow, &event, event.variant.async_disabled.at);
        break;
    case ptev_async_branch:
        interrupt(flow, &event, event.variant.async_branch.from);
        set_time(flow, event.tsc);
        if (!event.ip_suppressed)
            arrive(flow, event.variant.async_branch.to, true);
        break;
    case ptev_overflow:
        overflow(flow, &event);
        break;
    case ptev_exec_mode:
        change_mode(flow, &event);
        break;
    default:
        break;
    }
    flow->untraced_blocks = 0;
}

/* The packets have run out, and the last instructions before the next sync point needed none. */
static void run_to_end(struct flow *flow)
{
    const struct period *period = flow->period;
    bool goes_on = period->ending == PERIOD_GOES_ON;
    bool has_arrived = run_to(flow, goes_on ? period->next_address : 0);
    if (flow->state != FLOW_ON)
        return;
    if (goes_on && !has_arrived) {
        lose_track(flow, GAP_DECODE_ERROR);
        return;
    }
    if (goes_on && period->start_ns && period->next_ns)
        branch_log_stamp(flow->log, period->next_ns, false);
    suspend(flow, flow->block);
}

/* The threads that the core took up in that time ran with no trace to show for it. */
static void add_holes(struct flow *flow, uint64_t after_ns, uint64_t until_ns)
{
    const struct trace_origin *origin = flow->period->origin;
    size_t end = vec_rank(&origin->timeslices, time_ns, until_ns);
    for (size_t i = vec_rank(&origin->timeslices, time_ns, after_ns); i < end; i++)
        if (origin->timeslices.items[i].tid)
            branch_log_lost_run(flow->log, new_run(flow, origin->timeslices.items[i]),
                                origin->timeslices.items[i].time_ns);
}

static void begin_period(struct flow *flow, uint64_t address)
{
    const struct period *period = flow->period;
    flow->now_ns = period->start_ns;
    branch_log_stamp(flow->log, period->start_ns ?: flow->log->instructions, true);
    flow->owner = find_owner(flow, &flow->owner_until_ns);
    branch_log_switch(flow->log, new_run(flow, flow->owner));
    choose_set(flow);
    /* The oldest part of a ring has been written over. */
    if (period->is_first && period->start_ns)
        add_holes(flow, 0, period->start_ns);
    if (address)
        resume(flow, address, false);
}

static void end_period(struct flow *flow, bool is_read_whole)
{
    const struct period *period = flow->period;
    /* This says how long a gap has lasted. A core may have gone on to other threads. */
    bool is_in_gap = flow->state == FLOW_SKIPS_THREAD && !flow->plan->capture->is_per_core;
    if ((period->ending == PERIOD_ENDS_IN_LOSS || is_in_gap) && flow->owner.tid)
        log_branch(flow, BRANCH_GAP, NULL, GAP_LOST);
    /* A damaged clock may go back, over timeslices that have had their lost runs. */
    if (period->start_ns && (period->ending == PERIOD_ENDS_IN_LOSS || !is_read_whole))
        add_holes(flow, MAX(flow->now_ns, period->reached_ns), period->next_ns);
    uint64_t end_ns = period->next_ns ?: flow->plan->capture->traces.items[period->trace].end_ns;
    if (period->start_ns && end_ns)
        branch_log_stamp(flow->log, end_ns, true);
    else
        branch_log_flush(flow->log);
}

unsigned flow_decode(const struct plan *plan, const struct period *period,
                     struct block_cache *blocks, struct branch_log *log)
{
    struct flow flow = {plan, period, blocks, log, .mode = ptem_64bit};
    uint64_t address;
    flow.query = plan_open(plan, period, &flow.status, &address);
    if (!flow.query)
        return 0;
    begin_period(&flow, address);
    while (flow.state != FLOW_DONE) {
        if (flow.status & pts_event_pending)
            take_event(&flow);
        else if (flow.status & pts_eos)
            break;
        else if (flow.state == FLOW_ON)
            run_until_event(&flow);
        else
            skip_branch(&flow);
    }
    bool is_read_whole = flow.state != FLOW_DONE;
    run_to_end(&flow);
    end_period(&flow, is_read_whole);
    pt_qry_free_decoder(flow.query);
    return flow.findings;
}
