#include "source/goroutines/state.h"

#include "code/runtimes/go/go.h"

#define MOST_CALLS 32

/* From a call point to the instruction that makes the frame. */
#define LONGEST_JUMP 6

/* The longest that a call is taken to have gone on after it was last seen parked. */
#define LONGEST_TAIL_NS (4 * MILLISECOND)

void calls_send_stints(const struct goroutine_calls *calls, struct goroutine *goroutine)
{
    vec_each (call, &goroutine->calls)
        if (call->span.has_fired)
            whereabouts_send(&goroutine->where, &call->span, calls->host->sink, &call->sent_count);
}

static void lose_watch(struct goroutine_calls *calls, struct goroutine_call *call)
{
    calls->watch_count -= call->watch.since_ns != 0;
    frame_watch_clear(&call->watch);
    call->needs_entries = true;
}

void call_end(struct goroutine_calls *calls, struct goroutine *goroutine, size_t index,
              uint64_t by_ns)
{
    struct goroutine_call *call = &goroutine->calls.items[index];
    by_ns = MIN(by_ns, call->over_ns ?: UINT64_MAX);
    uint64_t tail_ns = call->is_in_last_park ? MIN(minus(by_ns, call->live_ns) / 2, LONGEST_TAIL_NS)
                                             : margin_ns(calls);
    call->span.is_whole &=
        by_ns == call->live_ns || call->live_ns - call->span.start_ns > 2 * margin_ns(calls);
    span_cut_between(&call->span, MIN(by_ns, call->live_ns + tail_ns),
                     call->may_go_on ? UINT64_MAX : by_ns);
    lose_watch(calls, call);
    vec_remove(&goroutine->calls, index, 1);
}

void goroutine_end_calls(struct goroutine_calls *calls, struct goroutine *goroutine, uint64_t by_ns)
{
    while (goroutine->calls.count)
        call_end(calls, goroutine, goroutine->calls.count - 1, by_ns);
}

bool call_saw_hits(struct subject it, const struct goroutine_call *call, uint64_t address)
{
    return seen_since_ns(it.calls, it.process, call->function.trigger, address) <= call->live_ns;
}

bool call_is_nested(const struct goroutine *goroutine, const struct goroutine_call *call)
{
    for (const struct goroutine_call *outer = goroutine->calls.items; outer < call; outer++)
        if (outer->span.trigger == call->span.trigger && outer->live_ns > call->first_ns)
            return true;
    return false;
}

void call_prove_live(struct subject it, struct goroutine_call *call, uint64_t time_ns,
                     const struct raw_stack *stack, bool is_same_call)
{
    uint64_t alone_since_ns = call->watch.since_ns ?: UINT64_MAX;
    if (!is_same_call && time_ns > call->live_ns && alone_since_ns > call->live_ns &&
        !call_saw_hits(it, call, call->function.call_point)) {
        if (call->span.has_fired) {
            call->over_ns = call->over_ns ?: time_ns; /* What follows may be other calls. */
            call->may_go_on = true;
            return;
        }
        span_start_over(&call->span, MIN(time_ns, alone_since_ns));
    }
    call->live_ns = MAX(call->live_ns, time_ns);
    call->over_ns = 0;
    call->may_go_on = false;
    if (!call_is_nested(it.goroutine, call))
        span_extend(&call->span, call->live_ns,
                    stack || !call->own.module ? stack : &(struct raw_stack){&call->own, 1, false});
}

struct goroutine_call *call_push(struct subject it, struct timed_function function,
                                 struct span span, uint64_t return_address)
{
    if (it.goroutine->calls.count == MOST_CALLS)
        call_end(it.calls, it.goroutine, MOST_CALLS - 1, span.start_ns);
    const struct mapping *mapping =
        address_space_find(&it.process->process->code.space, return_address - 1);
    struct frame caller = {0};
    if (mapping)
        caller = (struct frame){mapping->module, return_address - 1 - mapping->bias, 0};
    span.goroutine = GOROUTINE_UNREAD | it.goroutine->g;
    vec_push(&it.goroutine->calls,
             (struct goroutine_call){span,
                                     function,
                                     return_address,
                                     {function.module, function.code.start, 0},
                                     caller,
                                     .first_ns = span.sure_ns,
                                     .live_ns = span.sure_ns});
    go_process_set_busy(it.process, it.goroutine);
    return vec_last(&it.goroutine->calls);
}

bool frame_is_of_function(const struct frame *frame, const struct timed_function *function)
{
    return frame->module == function->module &&
           frame->address - function->code.start < function->code.size;
}

static bool is_inlined_call_of(const struct raw_stack *stack, uint32_t at,
                               const struct timed_function *function)
{
    return function->inlined_name &&
           strcmp(go_inlined_name(stack, at) ?: "", function->inlined_name) == 0;
}

bool stack_has_timed_function(const struct go_process *process, const struct raw_stack *stack)
{
    for (uint32_t at = 0; at < stack->depth; at++)
        vec_each (function, &process->functions)
            if (frame_is_of_function(&stack->frames[at], function) ||
                is_inlined_call_of(stack, at, function))
                return true;
    return false;
}

int call_find(const struct goroutine_call *call, const struct raw_stack *stack)
{
    bool is_plain = stack->complete;
    for (uint32_t i = 0; i + 1 < stack->depth; i++) {
        const struct frame *frame = &stack->frames[i];
        if (is_inlined_call_of(stack, i, &call->function) &&
            frame[1].address == call->caller.address)
            return (int)i;
        if (!frame_is_of_function(frame, &call->function))
            continue;
        if (frame[1].address - call->caller.address <= 1 &&
            go_is_in_call(frame->module, frame->address))
            return (int)i;
        uint64_t call_point = go_call_point(frame->module, call->function.code.start);
        is_plain &= frame->cfa && frame->address - call_point > LONGEST_JUMP;
    }
    return is_plain ? CALL_IS_OVER : CALL_IS_OUT_OF_SIGHT;
}

static struct raw_stack from_frame(const struct raw_stack *stack, uint32_t at)
{
    return (struct raw_stack){stack->frames + at, stack->depth - at, stack->complete};
}

void calls_check(struct subject it, const struct raw_stack *stack, uint64_t time_ns)
{
    vec_each (call, &it.goroutine->calls) {
        int at = call->function.module ? call_find(call, stack) : CALL_IS_OUT_OF_SIGHT;
        if (at >= 0) {
            struct raw_stack own = from_frame(stack, (uint32_t)at);
            if (call->watch.since_ns && own.frames->cfa != call->cfa)
                lose_watch(it.calls, call);
            call->cfa = own.frames->cfa;
            call_prove_live(it, call, time_ns, &own, false);
        } else if (at == CALL_IS_OVER) {
            call->over_ns = call->over_ns ?: time_ns;
        } else if (call->function.module && call_saw_hits(it, call, call->return_address)) {
            call_prove_live(it, call, time_ns, NULL, false);
        }
    }
}

static bool has_call(const struct goroutine *goroutine, size_t trigger)
{
    vec_each (call, &goroutine->calls)
        if (call->span.trigger == trigger && !call->over_ns)
            return true;
    return false;
}

static uint64_t address_in_process(const struct go_process *process, const struct frame *frame)
{
    vec_each (mapping, &process->process->code.space)
        if (go_is_module(mapping->module) &&
            strcmp(mapping->module->path, frame->module->path) == 0)
            return frame->address + mapping->bias;
    return 0;
}

void calls_discover(struct subject it, const struct raw_stack *stack, pid_t tid, uint64_t since_ns)
{
    for (uint32_t at = stack->depth; at-- > 1;) {
        const struct frame *frame = &stack->frames[at - 1];
        vec_each (function, &it.process->functions) {
            bool is_call = frame_is_of_function(frame, function)
                               ? frame->cfa && go_is_in_call(frame->module, frame->address)
                               : is_inlined_call_of(stack, at - 1, function);
            if (!is_call || has_call(it.goroutine, function->trigger))
                continue;
            struct span span = span_begin_sampled(it.calls->host->triggers, function->trigger,
                                                  it.process->pid, tid, since_ns, since_ns);
            span.is_open_at_start = true;
            uint64_t return_address =
                address_in_process(it.process, frame + 1) + !go_is_goroutine_root(frame + 1);
            struct goroutine_call *call = call_push(it, *function, span, return_address);
            call->span.goroutine = it.goroutine->state.id ?: call->span.goroutine;
            call->own = function->inlined_name ? *frame : call->own;
        }
    }
}

void calls_end_those_over(struct subject it)
{
    for (size_t i = it.goroutine->calls.count; i--;)
        if (it.goroutine->calls.items[i].over_ns)
            call_end(it.calls, it.goroutine, i, UINT64_MAX);
}

void calls_check_watches(struct subject it, pid_t tid, uint64_t time_ns)
{
    for (size_t i = it.goroutine->calls.count; i--;) {
        struct goroutine_call *call = &it.goroutine->calls.items[i];
        uint64_t replaced_ns = frame_watch_end_ns(&call->watch);
        if (replaced_ns <= time_ns)
            call_end(it.calls, it.goroutine, i, replaced_ns);
        else if (tid < 0 || (tid && call->watch.since_ns && tid != call->watched_tid))
            lose_watch(it.calls, call);
    }
}

void calls_set_watches(struct subject it, uint64_t now_ns)
{
    struct goroutine_calls *calls = it.calls;
    pid_t tid = whereabouts_thread(&it.goroutine->where);
    vec_each (call, &it.goroutine->calls) {
        if (!tid || !call->cfa || !call->function.code.size || call->watch.since_ns ||
            call->over_ns || !calls->hits.seen_since_ns ||
            seen_since_ns(calls, it.process, call->function.trigger, call->function.call_point) !=
                UINT64_MAX ||
            !frame_watch_is_due(call->live_ns - call->first_ns,
                                minus(now_ns, it.goroutine->watched_ns), 2 * margin_ns(calls),
                                triggers_limit_ns(calls->host->triggers, call->function.trigger)))
            continue;
        if (!calls->has_claimed_watch)
            triggers_claim_breakpoints(calls->host->triggers, 1);
        calls->has_claimed_watch = true;
        it.goroutine->watched_ns = now_ns;
        call->watched_tid = tid;
        if (ARCH_NATIVE->return_address == ARCH_NATIVE->pc &&
            calls->watch_count < MOST_FRAME_WATCHES &&
            frame_watch_set(&call->watch, tid, call->cfa, calls->functions->tasks->clock))
            calls->watch_count++;
        else
            call->needs_entries = true;
    }
}
