#include "input/intel_pt/flow_steps.h"

/* Code that runs this far with no branch that the trace decides is a loop with no way out. */
#define MAX_UNTRACED_BLOCKS 1024

/* A PLT stub has no more instructions than this. */
#define STUB_INSTRUCTIONS 3

static struct code_block *block_for(struct flow *flow, uint64_t address)
{
    return block_at(flow->blocks, flow->set, address);
}

static struct code_block *block_taken(struct flow *flow, struct code_block *block)
{
    return block->taken ?: (block->taken = block_at(flow->blocks, block->set, block->target));
}

struct branch_run flow_new_run(const struct flow *flow, struct timeslice timeslice)
{
    return (struct branch_run){timeslice.pid, timeslice.tid, flow->period->trace, timeslice.time_ns,
                               .is_timed = flow->period->start_ns != 0};
}

void flow_set_time(struct flow *flow, uint64_t tsc)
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
        flow_set_time(flow, tsc);
    return true;
}

struct timeslice flow_find_owner(const struct flow *flow, uint64_t *until_ns)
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

void flow_choose_set(struct flow *flow)
{
    uint64_t time_ns = flow->period->start_ns ? flow->now_ns : UINT64_MAX;
    flow->set = block_cache_set(
        flow->blocks, code_map_space(flow->blocks->code, flow->owner.pid, time_ns), flow->mode);
    flow->is_unsettled = false;
}

void flow_resume(struct flow *flow, uint64_t address, bool is_interrupt)
{
    flow->owner = flow_find_owner(flow, &flow->owner_until_ns);
    flow_choose_set(flow);
    if (!flow->owner.tid) {
        flow->state = FLOW_SKIPS_THREAD;
        flow->caller_count = 0;
        return;
    }
    flow->findings |= FLOW_FOUND_THREAD;
    branch_log_switch(flow->log, flow_new_run(flow, flow->owner));
    flow->block = block_for(flow, address);
    if (flow->block->ending == BLOCK_MISSING && address_is_kernel(address)) {
        flow->findings |= FLOW_SKIPPED_KERNEL;
        flow->state = FLOW_SKIPS_KERNEL;
        return;
    }
    flow->state = FLOW_ON;
    if (flow->block->ending != BLOCK_MISSING)
        flow_log(flow, BRANCH_RESUME, flow->block, is_interrupt);
}

void flow_suspend(struct flow *flow, struct code_block *expected)
{
    flow_log(flow, BRANCH_SUSPEND, expected, 0);
    flow->state = FLOW_OFF;
}

void flow_lose_track(struct flow *flow, enum gap_reason reason)
{
    if (flow->owner.tid)
        flow_log(flow, BRANCH_GAP, flow->state == FLOW_ON ? flow->block : NULL, reason);
    flow->caller_count = 0;
    flow->state = FLOW_SKIPS_THREAD;
}

void flow_fail(struct flow *flow, int error)
{
    if (error == -pte_eos && flow->period->ending != PERIOD_GOES_ON)
        flow_suspend(flow, flow->block);
    else
        flow_lose_track(flow, GAP_DECODE_ERROR);
    if (error != -pte_bad_query && error != -pte_bad_retcomp)
        flow->state = FLOW_DONE;
}

static inline void call(struct flow *flow, struct code_block *from, struct code_block *to)
{
    flow->callers[flow->caller_top++ % RETURN_STACK_SIZE] = from;
    flow->caller_count += flow->caller_count < RETURN_STACK_SIZE;
    flow_log(flow, BRANCH_CALL, to, block_number(flow->blocks, flow_block_after(flow, from)));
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
    flow_log(flow, unwinds ? BRANCH_UNWIND : BRANCH_JUMP, to, 0);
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
        flow->block = flow_block_after(flow, block);
    else
        return false;
    if (++flow->untraced_blocks > MAX_UNTRACED_BLOCKS)
        flow_lose_track(flow, GAP_DECODE_ERROR);
    return true;
}

static bool is_unreadable(struct flow *flow, const struct code_block *block)
{
    if (block->ending < BLOCK_MISSING)
        return false;
    flow_lose_track(flow, block->ending == BLOCK_MISSING ? GAP_MISSING_CODE : GAP_DECODE_ERROR);
    return true;
}

void flow_settle_at(struct flow *flow, uint64_t address)
{
    uint64_t until_ns;
    if (address_is_kernel(address) && flow_find_owner(flow, &until_ns).tid != flow->owner.tid) {
        flow_suspend(flow, flow->block);
        flow_resume(flow, address, false);
        return;
    }
    flow_choose_set(flow);
    flow->block = block_for(flow, address);
}

static void run_indirect(struct flow *flow, struct code_block *block)
{
    uint64_t address;
    int status = pt_qry_indirect_branch(flow->query, &address);
    if (!answered(flow, status) || status & pts_ip_suppressed) {
        flow_fail(flow, status < 0 ? status : -pte_bad_query);
        return;
    }
    if (block->ending == BLOCK_FAR) {
        flow_suspend(flow, flow_block_after(flow, block));
        flow_resume(flow, address, true);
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
        flow_log(flow, BRANCH_RETURN, to, 0);
    if (flow->is_unsettled)
        flow_settle_at(flow, address);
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
        flow_fail(flow, status < 0 ? status : -pte_bad_retcomp);
    } else {
        struct code_block *caller = flow->callers[--flow->caller_top % RETURN_STACK_SIZE];
        flow->caller_count--;
        flow->block = caller->set == flow->set ? caller->after : block_for(flow, caller->end);
        flow_log(flow, BRANCH_RETURN, flow->block, 0);
    }
}

/* Nearly all the time is spent here. */
void flow_run_until_event(struct flow *flow)
{
    while (flow->state == FLOW_ON && !(flow->status & (pts_event_pending | pts_eos))) {
        struct code_block *block = flow->block;
        flow->log->instructions += block->instructions;
        if (block->ending == BLOCK_CONDITIONAL) {
            int is_taken, status = pt_qry_cond_branch(flow->query, &is_taken);
            if (answered(flow, status))
                jump(flow, block,
                     is_taken ? block_taken(flow, block) : flow_block_after(flow, block));
            else
                flow_fail(flow, status);
        } else if (block->ending == BLOCK_RETURN) {
            run_return(flow, block);
        } else if (!run_direct(flow, block) && !is_unreadable(flow, block)) {
            run_indirect(flow, block);
        }
    }
}

bool flow_run_to(struct flow *flow, uint64_t address)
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

void flow_arrive(struct flow *flow, uint64_t address, bool is_interrupt)
{
    uint64_t until_ns;
    if (flow->state == FLOW_OFF ||
        (flow->state == FLOW_SKIPS_KERNEL && !address_is_kernel(address)) ||
        (flow->state == FLOW_SKIPS_THREAD &&
         flow_find_owner(flow, &until_ns).tid != flow->owner.tid))
        flow_resume(flow, address, is_interrupt);
}

void flow_skip_branch(struct flow *flow)
{
    int is_taken, status = pt_qry_cond_branch(flow->query, &is_taken);
    uint64_t address = 0;
    if (status == -pte_bad_query)
        status = pt_qry_indirect_branch(flow->query, &address);
    if (!answered(flow, status)) {
        if (status != -pte_eos && flow->state != FLOW_SKIPS_THREAD)
            flow_lose_track(flow, GAP_DECODE_ERROR);
        flow->state = FLOW_DONE;
    } else if (address && !(status & pts_ip_suppressed)) {
        flow_arrive(flow, address, false);
    }
}
