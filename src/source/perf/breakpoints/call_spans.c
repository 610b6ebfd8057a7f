#include "source/perf/breakpoints/call_spans.h"

#include "base/units.h"
#include "source/sampled_calls/frame_watch.h"

#define MAX_NESTED_CALLS 64
#define MAX_RETURN_BREAKPOINTS 64
#define LONGEST_TRAP_NS (100 * MICROSECOND)

/* A persistent return breakpoint is closed when other functions return to it this often in a tick.
 */
#define MAX_STRAY_RETURNS 32

/* A breakpoint that only times short calls moves to another call site no more often than this. */
#define TIMING_TURN_NS (200 * MILLISECOND)

struct call {
    struct site *site; /* Retained. */
    uint64_t cfa, return_address;
    struct frame caller;
    struct span span;
    uint64_t first_ns;    /* When it was first seen. Its span may start later. */
    uint64_t live_ns;     /* It was last known to be going on then. */
    bool is_waiting;      /* The thread is off the CPU inside it. */
    bool may_have_waited; /* Since `live_ns`, a wait as long as the limit has had no stack. */

    bool tried_return, trusts_return;
    bool seems_over; /* Its return address is gone from the stack. */
};

struct thread_calls {
    size_t trigger;
    pid_t pid, tid;
    VEC(struct call) calls;      /* Outermost first. Some may have returned unseen. */
    uint64_t stackless_since_ns; /* Since when it is blocked in an unknown place; or 0. */

    struct event_set return_events;
    uint64_t return_address; /* Where those break, or 0. */
    uint64_t watched_since_ns;
    bool return_is_persistent;
    unsigned stray_returns;

    struct frame_watch watch; /* On the outermost call. */
    uint64_t watch_tried_ns;
    bool is_watch_refused;

    bool has_entered;
    uint64_t wanted_return;    /* Where the next tick should set a persistent breakpoint, or 0. */
    uint64_t latest_return;    /* Of the latest call since the last tick, or 0. */
    bool return_is_for_timing; /* Nothing depends on it but what is known to be usual. */
};

static uint64_t thread_key(size_t trigger, pid_t tid)
{
    return (uint64_t)trigger << 32 | (uint32_t)tid;
}

static const struct trigger_list *triggers_of(const struct call_spans *calls)
{
    return &calls->breakpoints->config->triggers;
}

static uint64_t period_ns(const struct call_spans *calls)
{
    return triggers_sampling_period_ns(calls->breakpoints->host->triggers);
}

static struct thread_calls *thread_for(struct call_spans *calls, size_t trigger, pid_t pid,
                                       pid_t tid)
{
    struct thread_calls *thread = map_pointer(&calls->threads, thread_key(trigger, tid));
    if (!thread) {
        thread = must_calloc(1, sizeof *thread);
        *thread = (struct thread_calls){.trigger = trigger, .pid = pid, .tid = tid};
        map_set_pointer(&calls->threads, thread_key(trigger, tid), thread);
    }
    return thread;
}

static void close_return_breakpoint(struct call_spans *calls, struct thread_calls *thread)
{
    calls->return_breakpoints -= thread->return_address != 0;
    event_set_close(&thread->return_events);
    thread->return_address = 0;
    vec_each (call, &thread->calls)
        call->trusts_return = false;
}

static void clear_watch(struct call_spans *calls, struct thread_calls *thread)
{
    calls->watch_count -= thread->watch.since_ns != 0;
    frame_watch_clear(&thread->watch);
}

static void thread_free(struct call_spans *calls, struct thread_calls *thread)
{
    clear_watch(calls, thread);
    close_return_breakpoint(calls, thread);
    vec_each (call, &thread->calls)
        site_release(call->site);
    vec_free(&thread->calls);
    free(thread);
}

void call_spans_free(struct call_spans *calls)
{
    map_each (entry, &calls->threads)
        thread_free(calls, entry->pointer);
    map_free(&calls->threads);
}

/* Whether every entry of this call's function between the two times was seen. */
static bool saw_entries_since(const struct call_spans *calls, const struct call *call,
                              uint64_t since_ns)
{
    const struct function_trigger *trigger = &calls->breakpoints->triggers[call->site->trigger];
    return !trigger->is_off && since_ns >= MAX(MAX(trigger->on_since_ns, call->site->armed_ns),
                                               calls->breakpoints->blind_until_ns);
}

/* A call that is seen live after its return breakpoint was set cannot return unseen. */
static void trust_if_watched(const struct thread_calls *thread, struct call *call, uint64_t time_ns)
{
    call->trusts_return |= thread->return_address &&
                           thread->return_address == call->return_address &&
                           time_ns >= thread->watched_since_ns;
}

/* A call that has fired is known only up to a gap in the evidence. What follows is timed anew. */
static void part_at_gap(struct call_spans *calls, struct thread_calls *thread, struct call *call,
                        uint64_t sure_ns)
{
    bool cannot_have_returned =
        call->trusts_return &&
        MAX(thread->watched_since_ns, calls->breakpoints->blind_until_ns) <= call->live_ns;
    if (!call->span.has_fired || cannot_have_returned)
        return;
    span_cut_between(&call->span, call->live_ns, UINT64_MAX);
    call->span = span_begin_sampled(calls->breakpoints->host->triggers, thread->trigger,
                                    thread->pid, thread->tid, sure_ns, sure_ns);
    call->span.is_open_at_start = true;
    call->first_ns = sure_ns;
}

/* `stack` ends at the call's own frame, or is NULL. */
static void prove_live(struct call_spans *calls, struct thread_calls *thread, struct call *call,
                       uint64_t time_ns, const struct raw_stack *stack)
{
    trust_if_watched(thread, call, time_ns);
    call->seems_over &= time_ns < thread->watched_since_ns;
    uint64_t alone_since_ns =
        (call == thread->calls.items ? thread->watch.since_ns : 0) ?: UINT64_MAX;
    if (!call->is_waiting && !saw_entries_since(calls, call, call->live_ns) &&
        alone_since_ns > call->live_ns && time_ns > call->live_ns) {
        part_at_gap(calls, thread, call, MIN(time_ns, alone_since_ns));
        call->span.sure_ns = MIN(time_ns, alone_since_ns);
    }
    /* The function has been backed off, or has filled a ring, so short calls came before this one.
     */
    if (call->span.sure_ns > call->span.start_ns &&
        (calls->breakpoints->triggers[thread->trigger].on_since_ns ||
         calls->breakpoints->blind_until_ns))
        span_start_over(&call->span, call->span.sure_ns);
    call->live_ns = MAX(call->live_ns, time_ns);
    call->may_have_waited = false;
    struct frame own = {call->site->reach.module, call->site->reach.ranges.items[0].start, 0};
    /* Calls inside a slow one are part of it. */
    if (call == thread->calls.items)
        span_extend(&call->span, call->live_ns, stack ?: &(struct raw_stack){&own, 1, false});
}

static void end_call(struct call_spans *calls, struct thread_calls *thread, size_t index,
                     uint64_t by_ns)
{
    struct call *call = &thread->calls.items[index];
    if (call->may_have_waited && !call->span.has_fired) {
        struct triggers *triggers = calls->breakpoints->host->triggers;
        span_drop(&call->span, call->live_ns);
        triggers_set_partial(triggers, thread->trigger);
        triggers_set_hint(triggers, thread->trigger,
                          "a call may have included a long wait whose stack was not read");
    }
    /* With a gap in the hits, it may have been the first of several. */
    call->span.is_whole &= saw_entries_since(calls, call, call->live_ns) || call->is_waiting;
    span_cut_between(&call->span, MIN(by_ns, call->live_ns + period_ns(calls) / 2),
                     call->may_have_waited ? by_ns : 0);
    if (call->trusts_return && !thread->return_is_persistent)
        close_return_breakpoint(calls, thread);
    if (!index)
        clear_watch(calls, thread);
    site_release(call->site);
    vec_remove(&thread->calls, index, 1);
}

/* Comes before any evidence from that time is weighed. */
static void end_replaced_call(struct call_spans *calls, struct thread_calls *thread,
                              uint64_t time_ns)
{
    uint64_t replaced_ns = frame_watch_end_ns(&thread->watch);
    if (replaced_ns <= time_ns)
        end_call(calls, thread, 0, replaced_ns);
}

/* The stack has been back up to `cfa`, so no call at or below it is left. */
static void end_calls_below(struct call_spans *calls, struct thread_calls *thread, uint64_t cfa,
                            uint64_t by_ns)
{
    while (thread->calls.count && vec_last(&thread->calls)->cfa <= cfa)
        end_call(calls, thread, thread->calls.count - 1, by_ns);
}

static struct call *push_call(const struct call_spans *calls, struct thread_calls *thread,
                              struct site *site, const struct task *task, struct call_entry entry,
                              uint64_t time_ns)
{
    const struct mapping *caller =
        address_space_find(&task->process->code.space, entry.return_address - 1);
    struct span span = span_begin_sampled(calls->breakpoints->host->triggers, thread->trigger,
                                          thread->pid, thread->tid, time_ns, time_ns);
    site->references++;
    vec_push(&thread->calls, (struct call){.site = site,
                                           .cfa = entry.cfa,
                                           .return_address = entry.return_address,
                                           .span = span,
                                           .first_ns = time_ns,
                                           .live_ns = time_ns});
    if (caller)
        vec_last(&thread->calls)->caller =
            (struct frame){caller->module, entry.return_address - 1 - caller->bias, 0};
    return vec_last(&thread->calls);
}

/* Whether the instruction that made the call can call nothing else. */
static bool is_sole_callee(const struct call *call)
{
    struct module *module = call->caller.module;
    uint64_t target;
    return module &&
           module_call_before(module, ARCH_NATIVE, call->caller.address + 1, &target) ==
               CALL_DIRECT &&
           function_reach_is_entry(&call->site->reach, module, target);
}

static bool read_return_address(pid_t tid, const struct call *call, uint64_t *address)
{
    return procfs_read_memory(tid, call->cfa - sizeof *address, address, sizeof *address) >= 0;
}

struct span *call_spans_enter(struct call_spans *calls, const struct task *task, struct site *site,
                              struct call_entry entry, uint64_t time_ns)
{
    struct thread_calls *thread = thread_for(calls, site->trigger, task->process->pid, task->tid);
    end_calls_below(calls, thread, entry.cfa, time_ns);
    if (thread->calls.count == MAX_NESTED_CALLS)
        return NULL;
    struct call *call = push_call(calls, thread, site, task, entry, time_ns);
    call->span.is_whole = true;
    call->span.is_open_at_start = false;
    site->used_ns = time_ns;
    thread->latest_return = entry.return_address;
    trust_if_watched(thread, call, time_ns);
    /* If a return breakpoint that is set late could not be trusted, it is set in advance. */
    if (!thread->has_entered && !calls->breakpoints->host->info->samples_kernel &&
        (!is_sole_callee(call) || !read_return_address(task->tid, call, &(uint64_t){0})))
        thread->wanted_return = entry.return_address;
    thread->has_entered = true;
    return &call->span;
}

bool call_spans_watch_return(const struct call_spans *calls, const struct task *task,
                             const struct frame *frame)
{
    for (size_t trigger = 0; trigger < triggers_of(calls)->count; trigger++) {
        const struct thread_calls *thread =
            map_pointer(&calls->threads, thread_key(trigger, task->tid));
        const struct mapping *mapping =
            thread ? address_space_find(&task->process->code.space, thread->return_address) : NULL;
        if (mapping && mapping->module == frame->module &&
            frame->address + mapping->bias == thread->return_address)
            return true;
    }
    return false;
}

void call_spans_return(struct call_spans *calls, const struct task *task, uint64_t pc, uint64_t sp,
                       uint64_t time_ns)
{
    for (size_t trigger = 0; trigger < triggers_of(calls)->count; trigger++) {
        struct thread_calls *thread = map_pointer(&calls->threads, thread_key(trigger, task->tid));
        if (!thread || thread->return_address != pc)
            continue;
        calls->return_hits[trigger]++;
        end_replaced_call(calls, thread, time_ns);
        thread->stray_returns += !thread->calls.count || vec_last(&thread->calls)->cfa > sp;
        vec_each (call, &thread->calls)
            if (call->cfa == sp && call->trusts_return)
                prove_live(calls, thread, call, time_ns, NULL);
        end_calls_below(calls, thread, sp, time_ns);
    }
}

/* The frame has the call's depth and return address. But one indirect call can reach many
 * functions. */
static bool frame_is_call(const struct call *call, const struct frame *frame)
{
    const struct function_reach *reach = &call->site->reach;
    if (frame->module == reach->module && frame->address == reach->ranges.items[0].start)
        return false;
    return function_reach_has(reach, frame->module, frame->address) || is_sole_callee(call);
}

enum { CALL_IS_OVER = -1, CALL_IS_OUT_OF_SIGHT = -2 };

/* The index of the call's frame in the stack, or one of those. */
static int find_call(const struct call *call, const struct raw_stack *stack)
{
    for (uint32_t i = 0; i < stack->depth; i++) {
        const struct frame *frame = &stack->frames[i];
        if (frame->cfa != call->cfa)
            continue;
        bool has_caller = i + 1 == stack->depth || (frame[1].module == call->caller.module &&
                                                    frame[1].address - call->caller.address <= 1);
        return has_caller && frame_is_call(call, frame) ? (int)i : CALL_IS_OVER;
    }
    for (uint32_t i = 0; i < stack->depth; i++)
        if (stack->frames[i].cfa > call->cfa)
            return CALL_IS_OVER;
    return stack->complete ? CALL_IS_OVER : CALL_IS_OUT_OF_SIGHT;
}

/* For a call whose entry was not seen: it came before the attach, or while its site had no
 * breakpoint. `at` is its frame in the event's stack. */
static void discover(struct call_spans *calls, const struct task *task, struct site *site,
                     const struct event *event, uint32_t at, uint64_t time_ns)
{
    const struct frame *frame = &event->raw_stack->frames[at], *caller = frame + 1;
    struct thread_calls *thread = thread_for(calls, site->trigger, task->process->pid, task->tid);
    if (thread->calls.count)
        return;
    uint64_t return_address = 0;
    vec_each (mapping, &task->process->code.space)
        if (mapping->module == caller->module &&
            caller->address + mapping->bias - mapping->start < mapping->end - mapping->start)
            return_address = caller->address + mapping->bias + 1;
    struct call *call = push_call(calls, thread, site, task,
                                  (struct call_entry){frame->cfa, return_address}, time_ns);
    call->is_waiting = event->type != EVENT_SAMPLE;
    call->span.is_open_at_start |= site->armed_ns == site->placed_ns &&
                                   !calls->breakpoints->triggers[site->trigger].on_since_ns;
}

/* A timer that expires during the breakpoint's trap samples the first instruction after the entry
 * was reported. That is still this call, and not the next one. */
static bool is_sample_of_entry(const struct call *call, const struct raw_stack *stack,
                               uint64_t time_ns)
{
    const struct function_reach *reach = &call->site->reach;
    return minus(time_ns, call->first_ns) < LONGEST_TRAP_NS && stack->depth &&
           stack->frames[0].module == reach->module &&
           stack->frames[0].address == reach->ranges.items[0].start;
}

static void check_calls(struct call_spans *calls, struct thread_calls *thread,
                        const struct event *event, uint64_t time_ns)
{
    const struct raw_stack *stack = event->raw_stack;
    thread->stackless_since_ns = 0;
    end_replaced_call(calls, thread, time_ns);
    for (size_t i = 0; i < thread->calls.count;) {
        struct call *call = &thread->calls.items[i];
        int at = find_call(call, stack);
        if (at == CALL_IS_OVER && !is_sample_of_entry(call, stack, time_ns)) {
            end_call(calls, thread, i, time_ns);
            continue;
        }
        if (at >= 0) {
            prove_live(calls, thread, call, time_ns,
                       &(struct raw_stack){stack->frames + at, stack->depth - (uint32_t)at,
                                           stack->complete});
            call->is_waiting = event->type != EVENT_SAMPLE;
        }
        i++;
    }
}

static void observe_stack(struct call_spans *calls, const struct event *event)
{
    const struct task *task = tasks_find(calls->breakpoints->tasks, event->tid);
    const struct site_list *sites = breakpoints_in(calls->breakpoints, event->pid);
    if (!task || !sites)
        return;
    /* A wait's stack is true from the start of the wait. */
    uint64_t time_ns = event->type == EVENT_WAIT_STACK ? task->since_ns : event->time_ns;
    for (size_t trigger = 0; trigger < triggers_of(calls)->count; trigger++) {
        struct thread_calls *thread = map_pointer(&calls->threads, thread_key(trigger, event->tid));
        if (thread)
            check_calls(calls, thread, event, time_ns);
    }
    for (uint32_t at = event->raw_stack->depth; at-- > 1;)
        vec_each (site, sites)
            if ((*site)->role == SITE_CALL && !(*site)->is_in_go &&
                site_has_in_body(*site, &event->raw_stack->frames[at - 1]))
                discover(calls, task, *site, event, at - 1, time_ns);
}

static void observe_state(struct call_spans *calls, const struct event *event)
{
    for (size_t trigger = 0; trigger < triggers_of(calls)->count; trigger++) {
        struct thread_calls *thread = map_pointer(&calls->threads, thread_key(trigger, event->tid));
        if (!thread)
            continue;
        bool was_long_and_unread =
            thread->stackless_since_ns &&
            minus(event->time_ns, thread->stackless_since_ns) >=
                triggers_limit_ns(calls->breakpoints->host->triggers, trigger);
        thread->stackless_since_ns = event->state.state == THREAD_BLOCKED ? event->time_ns : 0;
        vec_each (call, &thread->calls) {
            call->may_have_waited |= was_long_and_unread && !call->trusts_return;
            if (call->is_waiting)
                prove_live(calls, thread, call, event->time_ns, NULL);
            call->is_waiting = false;
        }
        if (event->state.state == THREAD_GONE) {
            end_calls_below(calls, thread, UINT64_MAX, event->time_ns);
            map_remove(&calls->threads, thread_key(trigger, event->tid));
            thread_free(calls, thread);
        }
    }
}

void call_spans_observe(struct call_spans *calls, const struct event *event)
{
    if (event->type == EVENT_STATE)
        observe_state(calls, event);
    if (event->raw_stack)
        observe_stack(calls, event);
}

static bool open_return_breakpoint(struct call_spans *calls, struct thread_calls *thread,
                                   uint64_t address)
{
    close_return_breakpoint(calls, thread);
    /* The breakpoint can be checked only on processors whose calls push the return address. */
    if (calls->return_breakpoints == MAX_RETURN_BREAKPOINTS ||
        ARCH_NATIVE->return_address != ARCH_NATIVE->pc || !address)
        return false;
    calls->return_breakpoints++;
    thread->return_address = address;
    thread->return_is_persistent = true;
    thread->return_is_for_timing = false;
    if (breakpoints_open_single(calls->breakpoints, &thread->return_events, thread->tid, address) <
        0)
        close_return_breakpoint(calls, thread);
    thread->watched_since_ns = clock_now_ns(calls->breakpoints->config->clock);
    return thread->return_address;
}

/* The call may have returned already, and other functions can return to the same address. If the
 * stack does not rule that out, the breakpoint stays, for calls that are seen live after it was
 * set. */
static void break_on_return(struct call_spans *calls, struct thread_calls *thread,
                            struct call *call)
{
    call->tried_return = true;
    bool was_there = thread->return_address && thread->return_address == call->return_address;
    uint64_t saved;
    if ((!was_there && !open_return_breakpoint(calls, thread, call->return_address)) ||
        !read_return_address(thread->tid, call, &saved))
        return;
    thread->return_is_for_timing = false;
    call->seems_over = saved != call->return_address;
    if (!is_sole_callee(call))
        return;
    call->trusts_return = !call->seems_over;
    thread->return_is_persistent = false;
    if (call->seems_over)
        close_return_breakpoint(calls, thread);
}

static void update_timing_breakpoint(struct call_spans *calls, struct thread_calls *thread,
                                     bool is_allowed, uint64_t now_ns)
{
    bool is_in_use = thread->calls.count && thread->calls.items[0].trusts_return;
    if (thread->return_address && (!thread->return_is_for_timing || is_in_use))
        return;
    if (!is_allowed)
        close_return_breakpoint(calls, thread);
    else if (thread->latest_return && thread->latest_return != thread->return_address &&
             minus(now_ns, thread->watched_since_ns) >= TIMING_TURN_NS &&
             calls->return_breakpoints < MAX_RETURN_BREAKPOINTS / 4)
        thread->return_is_for_timing = open_return_breakpoint(calls, thread, thread->latest_return);
}

static void update_persistent_breakpoint(struct call_spans *calls, struct thread_calls *thread,
                                         bool is_off)
{
    if (thread->return_address &&
        ((is_off && !thread->watch.since_ns) || thread->stray_returns > MAX_STRAY_RETURNS))
        close_return_breakpoint(calls, thread);
    else if (thread->wanted_return && !is_off &&
             calls->return_breakpoints < MAX_RETURN_BREAKPOINTS / 2)
        open_return_breakpoint(calls, thread, thread->wanted_return);
    thread->wanted_return = 0;
    thread->stray_returns = 0;
}

/* Whether the thread's oldest call still needs the entry breakpoint, or a watch. Any gap in that
 * starts its timing over, so the need outlasts the thread's sleeps and preemptions. */
static bool needs_entry_breakpoint(const struct call_spans *calls,
                                   const struct thread_calls *thread, uint64_t now_ns)
{
    const struct call *call = thread->calls.items;
    if (call->span.has_fired)
        return !call->is_waiting;
    const struct task *task = tasks_find(calls->breakpoints->tasks, thread->tid);
    return call->is_waiting ||
           (task && (task->state == THREAD_PREEMPTED ||
                     minus(now_ns, MAX(call->live_ns, task->since_ns)) < 4 * period_ns(calls)));
}

/* Returns whether a watch does, or soon will, stand in for the call's entry breakpoint. Only where
 * calls push their return address is there a word to watch. */
static bool update_watch(struct call_spans *calls, struct thread_calls *thread, uint64_t now_ns)
{
    struct call *call = thread->calls.items;
    struct triggers *triggers = calls->breakpoints->host->triggers;
    if (thread->watch.since_ns || ARCH_NATIVE->return_address != ARCH_NATIVE->pc)
        return thread->watch.since_ns;
    if (!call->span.has_fired &&
        !frame_watch_is_due(call->live_ns - call->first_ns, minus(now_ns, thread->watch_tried_ns),
                            period_ns(calls), triggers_limit_ns(triggers, thread->trigger)))
        return !thread->is_watch_refused;
    if (!calls->has_claimed_watch)
        triggers_claim_breakpoints(triggers, 1);
    calls->has_claimed_watch = true;
    thread->watch_tried_ns = now_ns;
    thread->is_watch_refused =
        calls->watch_count == MOST_FRAME_WATCHES ||
        !frame_watch_set(&thread->watch, thread->tid, call->cfa, calls->breakpoints->config->clock);
    calls->watch_count += !thread->is_watch_refused;
    return !thread->is_watch_refused;
}

void call_spans_tick(struct call_spans *calls, uint64_t now_ns, uint64_t unsure_ns[MAX_TRIGGERS])
{
    map_each (entry, &calls->threads) {
        struct thread_calls *thread = entry->pointer;
        bool is_off = calls->breakpoints->triggers[thread->trigger].is_off;
        end_replaced_call(calls, thread, now_ns);
        update_persistent_breakpoint(calls, thread, is_off);
        update_timing_breakpoint(calls, thread, !is_off && calls->times_returns[thread->trigger],
                                 now_ns);
        thread->latest_return = 0;
        /* A call that returned unseen must not hide a later one that was made from deeper down. */
        if (thread->calls.count > 1 && thread->calls.items[0].seems_over)
            end_call(calls, thread, 0, now_ns);
        if (!thread->calls.count)
            continue;
        struct call *call = thread->calls.items;
        if (call->is_waiting)
            prove_live(calls, thread, call, now_ns, NULL);
        if (needs_entry_breakpoint(calls, thread, now_ns) &&
            !(is_off && update_watch(calls, thread, now_ns))) {
            unsure_ns[thread->trigger] =
                MAX(unsure_ns[thread->trigger], call->live_ns - call->first_ns);
            call->site->wanted_since_ns =
                MIN(call->site->wanted_since_ns ?: UINT64_MAX, call->first_ns);
        }
        uint64_t limit_ns = triggers_limit_ns(calls->breakpoints->host->triggers, thread->trigger);
        bool may_be_slow = is_off
                               ? thread->watch.since_ns && minus(now_ns, thread->watch.since_ns) >=
                                                               MAX(limit_ns / 4, MILLISECOND)
                               : minus(now_ns, call->first_ns) >= limit_ns / 2;
        if (may_be_slow && !call->tried_return && !call->trusts_return)
            break_on_return(calls, thread, call);
    }
}
