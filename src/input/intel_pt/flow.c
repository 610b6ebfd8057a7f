#include "input/intel_pt/flow.h"

#include "input/intel_pt/flow_steps.h"

static void disable(struct flow *flow, const struct pt_event *event)
{
    bool has_arrived = flow_run_to(flow, event->ip_suppressed ? 0 : event->variant.disabled.ip);
    if (flow->state != FLOW_ON)
        return;
    flow_set_time(flow, event->tsc);
    struct code_block *block = flow->block;
    if (!has_arrived && (block->ending == BLOCK_RETURN || block->ending == BLOCK_FAR_RETURN)) {
        flow_log(flow, BRANCH_LEAVE, NULL, 0);
        flow->state = FLOW_OFF;
    } else {
        flow_suspend(flow, has_arrived ? block : flow_block_after(flow, block));
    }
}

/* An interrupt or an exception came before the instruction at `address`. */
static void interrupt(struct flow *flow, const struct pt_event *event, uint64_t address)
{
    if (flow_run_to(flow, address)) {
        flow_set_time(flow, event->tsc);
        flow_suspend(flow, flow->block);
    } else if (flow->state == FLOW_ON) {
        flow_lose_track(flow, GAP_DECODE_ERROR);
    }
}

static void overflow(struct flow *flow, const struct pt_event *event)
{
    if (flow->owner.tid)
        flow_log(flow, BRANCH_GAP, NULL, GAP_OVERFLOW);
    flow->caller_count = 0;
    flow->state = FLOW_OFF;
    flow_set_time(flow, event->tsc);
    if (!event->ip_suppressed)
        flow_resume(flow, event->variant.overflow.ip, false);
}

/* The event may come before the branch that it belongs to is run, or just after. */
static void change_mode(struct flow *flow, const struct pt_event *event)
{
    if (flow->mode == event->variant.exec_mode.mode)
        return;
    flow->mode = event->variant.exec_mode.mode;
    flow->is_unsettled = true;
    if (flow->state == FLOW_ON && flow->block->place.address == event->variant.exec_mode.ip)
        flow_settle_at(flow, event->variant.exec_mode.ip);
}

static void take_event(struct flow *flow)
{
    struct pt_event event;
    int status = pt_qry_event(flow->query, &event, sizeof event);
    if (status < 0) {
        if (flow->state == FLOW_ON)
            flow_fail(flow, status);
        flow->state = FLOW_DONE;
        return;
    }
    flow->status = status;
    event.tsc = event.has_tsc ? event.tsc : flow->tsc;
    switch (event.type) {
    case ptev_enabled:
        if (flow->state == FLOW_ON && !event.status_update) {
            flow_log(flow, BRANCH_GAP, flow->block, GAP_DECODE_ERROR);
            flow->state = FLOW_OFF;
        }
        flow_set_time(flow, event.tsc);
        flow_arrive(flow, event.variant.enabled.ip, false);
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
        flow_set_time(flow, event.tsc);
        if (!event.ip_suppressed)
            flow_arrive(flow, event.variant.async_branch.to, true);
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
    bool has_arrived = flow_run_to(flow, goes_on ? period->next_address : 0);
    if (flow->state != FLOW_ON)
        return;
    if (goes_on && !has_arrived) {
        flow_lose_track(flow, GAP_DECODE_ERROR);
        return;
    }
    if (goes_on && period->start_ns && period->next_ns)
        branch_log_stamp(flow->log, period->next_ns, false);
    flow_suspend(flow, flow->block);
}

/* The threads that the core took up in that time ran with no trace to show for it. */
static void add_holes(struct flow *flow, uint64_t after_ns, uint64_t until_ns)
{
    const struct trace_origin *origin = flow->period->origin;
    size_t end = vec_rank(&origin->timeslices, time_ns, until_ns);
    for (size_t i = vec_rank(&origin->timeslices, time_ns, after_ns); i < end; i++)
        if (origin->timeslices.items[i].tid)
            branch_log_lost_run(flow->log, flow_new_run(flow, origin->timeslices.items[i]),
                                origin->timeslices.items[i].time_ns);
}

static void begin_period(struct flow *flow, uint64_t address)
{
    const struct period *period = flow->period;
    flow->now_ns = period->start_ns;
    branch_log_stamp(flow->log, period->start_ns ?: flow->log->instructions, true);
    flow->owner = flow_find_owner(flow, &flow->owner_until_ns);
    branch_log_switch(flow->log, flow_new_run(flow, flow->owner));
    flow_choose_set(flow);
    /* The oldest part of a ring has been written over. */
    if (period->is_first && period->start_ns)
        add_holes(flow, 0, period->start_ns);
    if (address)
        flow_resume(flow, address, false);
}

static void end_period(struct flow *flow, bool is_read_whole)
{
    const struct period *period = flow->period;
    /* This says how long a gap has lasted. A core may have gone on to other threads. */
    bool is_in_gap = flow->state == FLOW_SKIPS_THREAD && !flow->plan->capture->is_per_core;
    if ((period->ending == PERIOD_ENDS_IN_LOSS || is_in_gap) && flow->owner.tid)
        flow_log(flow, BRANCH_GAP, NULL, GAP_LOST);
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
            flow_run_until_event(&flow);
        else
            flow_skip_branch(&flow);
    }
    bool is_read_whole = flow.state != FLOW_DONE;
    run_to_end(&flow);
    end_period(&flow, is_read_whole);
    pt_qry_free_decoder(flow.query);
    return flow.findings;
}
