#include "source/sampled_calls/call.h"

#include "base/units.h"

/* A recorder that is on time learns of a change within this. */
#define USUAL_LATENESS_NS (10 * MILLISECOND)

static uint64_t call_key(size_t trigger, pid_t tid)
{
    return (uint64_t)trigger << 32 | (uint32_t)tid;
}

/* A call begins and ends, on average, this far outside the stacks that show it. */
static uint64_t margin_ns(const struct sampled_calls *calls)
{
    return calls->period_ns / 2;
}

void sampled_calls_init(struct sampled_calls *calls, const struct source_host *host,
                        struct trigger_functions *functions, size_t stack_size, uint64_t period_ns)
{
    *calls = (struct sampled_calls){stack_size, period_ns, host, target_tasks(host->target),
                                    .functions = functions};
}

static void free_call(struct sampled_calls *calls, struct call *call)
{
    calls->watch_count -= call->watch.since_ns != 0;
    frame_watch_clear(&call->watch);
    module_release(call->own.module);
    free(call);
}

void sampled_calls_free(struct sampled_calls *calls)
{
    map_each (entry, &calls->calls)
        free_call(calls, entry->pointer);
    native_functions_free(calls);
    map_free(&calls->calls);
    map_free_objects(&calls->habits);
    map_free(&calls->counters);
    loops_free(&calls->loops);
    caller_regs_free(&calls->caller_regs);
    vec_free(&calls->bytes);
}

/* `stack` ends at the call's own frame, or is NULL. */
static void prove_live(struct call *call, uint64_t time_ns, const struct raw_stack *stack)
{
    call->last_ns = MAX(call->last_ns, time_ns);
    span_extend(&call->span, call->last_ns, stack ?: &(struct raw_stack){&call->own, 1, false});
    call->has_fired |= call->span.has_fired;
}

static struct habit *habit_of(const struct sampled_calls *calls, const struct call *call)
{
    return map_pointer(&calls->habits, call_key(call->trigger, call->tid));
}

static void end_call(struct sampled_calls *calls, struct call *call, uint64_t by_ns)
{
    map_remove(&calls->calls, call_key(call->trigger, call->tid));
    struct habit *habit = habit_of(calls, call);
    if (habit) {
        habit->inside_ns = call->last_ns;
        habit->inlined_since_ns = call->has_fired ? 0 : habit->inlined_since_ns;
    }
    by_ns = MIN(by_ns, frame_watch_end_ns(&call->watch));
    uint64_t end_ns = MIN(by_ns, call->last_ns + margin_ns(calls));
    if (call->reason == WATCHED && !call->has_fired &&
        minus(call->last_ns, call->first_ns) >= limit_ns(calls, call->trigger) &&
        minus(call->last_ns, call->span.sure_ns) < limit_ns(calls, call->trigger))
        call_note_unsure(calls, call);
    if (call->unseen_sleep_ns || !call->function)
        span_cut_between(&call->span, MIN(end_ns, call->unseen_sleep_ns ?: end_ns), by_ns);
    else
        span_cut(&call->span, end_ns);
    free_call(calls, call);
}

void call_note_unsure(const struct sampled_calls *calls, const struct call *call)
{
    source_note(calls->host,
                "%s stayed on a thread's stack past its limit, but samples cannot tell whether "
                "that was one call or many, so it did not fire; %s",
                name_of(calls, call->trigger),
                call->is_inlined          ? "it was inlined there, so name its caller"
                : call->reason == WATCHED ? "the recorder came too late to watch its frame"
                : calls->functions->has_breakpoints
                    ? "its frame could not be watched, or no hardware breakpoint was free"
                : call->function ? "perf_event_open, a zone or --calls times each call"
                                 : "with perf_event_open they can");
}

/* A wait is within one call, so one that follows the first stack at once needs no proof. */
static bool is_one_wait(const struct sampled_calls *calls, const struct call *call,
                        const struct seen_stack *seen)
{
    return !seen->copy && seen->since_ns < call->first_ns + calls->period_ns;
}

/* Whether another call may have taken its frame since it was last seen. */
static bool went_unwatched(const struct sampled_calls *calls, const struct call *call,
                           const struct seen_stack *seen)
{
    return call->reason == WATCHED && !call->is_waiting && !is_one_wait(calls, call, seen) &&
           (!call->watch.since_ns || call->watch.since_ns > call->last_ns);
}

/* Whether the time before its watch was set may well have been that of other calls. */
static bool has_doubtful_start(const struct sampled_calls *calls, const struct call *call)
{
    return call->reason == WATCHED && span_is_open(&call->span) &&
           (call->follows_another || minus(call->span.sure_ns, call->first_ns) >
                                         USUAL_LATENESS_NS + limit_ns(calls, call->trigger) / 8);
}

static void see(struct sampled_calls *calls, struct call *call, const struct seen_stack *seen,
                uint32_t at)
{
    const struct raw_stack *stack = seen->event->raw_stack;
    size_t trigger = call->trigger;
    if (span_is_open(&call->span) && !call->span.has_fired)
        call->span.may_be_several =
            (call->reason == LIKELY || call->lacks_counter) && !is_one_wait(calls, call, seen);
    if (!span_is_open(&call->span) && (call->reason || !seen->copy)) {
        call->span = span_begin_sampled(calls->host->triggers, trigger, call->pid, call->tid,
                                        MAX(seen->since_ns - margin_ns(calls), call->earliest_ns),
                                        seen->since_ns);
        call->span.is_open_at_start |= seen->may_be_older;
    }
    if (went_unwatched(calls, call, seen))
        call->span.sure_ns = MIN(seen->since_ns, call->watch.since_ns ?: UINT64_MAX);
    call->span.resolution_ns = calls->period_ns;
    if (has_doubtful_start(calls, call))
        span_start_over(&call->span, call->span.sure_ns);
    if (!call->reason)
        triggers_set_hint(calls->host->triggers, trigger,
                          "stacks could not tell all its calls apart, so those were timed only "
                          "while they waited");
    if (!call->reason && !call->has_fired &&
        minus(seen->since_ns, call->first_ns) >= limit_ns(calls, trigger))
        call_note_unsure(calls, call);
    call->is_waiting = !seen->copy;
    call->sleeps_inside |= call->is_waiting;
    call->unseen_sleep_ns = 0;
    prove_live(call, seen->event->time_ns,
               &(struct raw_stack){stack->frames + at, stack->depth - at, stack->complete});
}

/* What has been announced as one call must not be lengthened by a stack that may show another. */
static bool outlasts_its_proof(const struct sampled_calls *calls, const struct call *call,
                               const struct seen_stack *seen)
{
    bool is_only_likely = call->reason == LIKELY && !call->function && !call->is_waiting &&
                          !call->span.may_be_several;
    return call->span.has_fired && (is_only_likely || went_unwatched(calls, call, seen));
}

/* Returns whether the call may still be going on. */
static bool follow(struct sampled_calls *calls, struct call *call, const struct seen_stack *seen)
{
    int at = call->function ? native_call_follow(calls, call, seen)
                            : named_call_follow(calls, call, seen);
    if (at >= 0 && outlasts_its_proof(calls, call, seen)) {
        span_cut_between(&call->span, call->last_ns, UINT64_MAX);
        return false;
    }
    if (at >= 0)
        see(calls, call, seen, (uint32_t)at);
    return at != CALL_HAS_ENDED;
}

/* `function` is NULL if the frame's runtime names it. */
static void begin_call(struct sampled_calls *calls, size_t trigger, const struct function *function,
                       struct habit *habit, const struct seen_stack *seen, uint32_t at)
{
    const struct event *event = seen->event;
    const struct raw_stack *stack = event->raw_stack;
    const struct frame *frame = &stack->frames[at];
    struct call *call = must_calloc(1, sizeof *call);
    *call = (struct call){.pid = event->pid,
                          .tid = event->tid,
                          .trigger = trigger,
                          .function = function,
                          .own = {module_retain(frame->module), frame->address, 0},
                          .cfa = frame->cfa,
                          .follows_another =
                              habit->inside_ns > habit->outside_until_ns ||
                              minus(seen->since_ns, habit->inside_ns) < 3 * calls->period_ns,
                          .first_ns = seen->since_ns,
                          .earliest_ns = MIN(habit->outside_until_ns, seen->since_ns)};
    map_set_pointer(&calls->calls, call_key(trigger, event->tid), call);
    if (function)
        native_call_begin(calls, call, habit, seen, at);
    else
        named_call_begin(calls, call, habit, stack, at);
    see(calls, call, seen, at);
    call->span.is_open_at_start |= !function && habit->may_be_hidden;
    /* The call may have begun before the thread lost its CPU. */
    call->span.is_open_at_start |=
        habit->preempted_ns + minus(seen->since_ns, habit->preempted_at_ns ?: UINT64_MAX) >
        2 * calls->period_ns;
}

/* Returns whether the stack shows a call. */
static bool discover(struct sampled_calls *calls, size_t trigger, struct habit *habit,
                     const struct seen_stack *seen)
{
    const struct raw_stack *stack = seen->event->raw_stack;
    bool has_unknown = false;
    for (uint32_t at = stack->depth; at--;) {
        enum frame_match match = named_function_at(calls, trigger, seen->event, at);
        has_unknown |= match == FRAME_IS_UNKNOWN;
        if (match == FRAME_IS_IT) {
            begin_call(calls, trigger, NULL, habit, seen, at);
            return true;
        }
        if (calls->functions->has_breakpoints || !stack->frames[at].cfa)
            continue;
        const struct function *function = native_function_at(calls, trigger, stack, at);
        if (function) {
            begin_call(calls, trigger, function, habit, seen, at);
            return true;
        }
    }
    habit->may_be_hidden = has_unknown || !stack->complete;
    return false;
}

static void see_no_call(struct sampled_calls *calls, size_t trigger, struct habit *habit,
                        const struct seen_stack *seen)
{
    bool is_whole = seen->event->raw_stack->complete;
    habit->sleeps_outside = !seen->copy;
    habit->outside_until_ns = seen->event->time_ns;
    if (!seen->copy)
        habit_add_sleep(habit, seen->event->raw_stack);
    if (is_whole || !seen->copy || !calls->stack_size ||
        seen->copy->size + sizeof(uint64_t) <= calls->stack_size)
        habit->cut_since_ns = 0;
    else if (!habit->cut_since_ns)
        habit->cut_since_ns = seen->since_ns;
    else if (seen->since_ns - habit->cut_since_ns >= limit_ns(calls, trigger))
        source_note(calls->host,
                    "a thread ran for long with a stack of over %s, so a slow call of %s further "
                    "out may have been missed",
                    format_size(calls->stack_size).text, name_of(calls, trigger));
}

static struct seen_stack sure_part(const struct habit *habit, struct seen_stack seen)
{
    seen.may_be_older = !seen.copy && seen.since_ns < habit->doubted_until_ns;
    if (seen.may_be_older)
        seen.since_ns = habit->doubted_until_ns;
    return seen;
}

static void take_stack(struct sampled_calls *calls, const struct seen_stack *whole)
{
    for (size_t i = 0; i < calls->functions->list->count; i++) {
        uint64_t key = call_key(i, whole->event->tid);
        struct call *call = map_pointer(&calls->calls, key);
        if (!calls->functions->queries[i].name)
            continue;
        struct habit *habit = map_object(&calls->habits, key, sizeof *habit);
        struct seen_stack seen = sure_part(habit, *whole);
        bool goes_on = call && follow(calls, call, &seen);
        if (call && !goes_on)
            end_call(calls, call, MAX(seen.since_ns, call->last_ns));
        if (goes_on || discover(calls, i, habit, &seen))
            habit->cut_since_ns = 0;
        else
            see_no_call(calls, i, habit, &seen);
        habit->preempted_ns = 0;
    }
}

void sampled_calls_sample(struct sampled_calls *calls, const struct event *sample,
                          const struct regs *regs, const struct stack_copy *copy)
{
    take_stack(calls, &(struct seen_stack){sample, sample->time_ns, regs, copy, false});
}

static void take_state(struct sampled_calls *calls, const struct event *event)
{
    for (size_t i = 0; i < calls->functions->list->count; i++) {
        uint64_t key = call_key(i, event->tid);
        struct habit *habit = map_pointer(&calls->habits, key);
        if (habit)
            habit_change_state(habit, event);
        if (event->state.state == THREAD_GONE) {
            free(habit);
            map_remove(&calls->habits, key);
        }
        struct call *call = map_pointer(&calls->calls, key);
        if (!call)
            continue;
        if (call->is_waiting)
            prove_live(call, event->time_ns, NULL);
        if (!call->reason)
            span_cut_between(&call->span, event->time_ns,
                             event->state.state == THREAD_UNKNOWN ? UINT64_MAX : event->time_ns);
        call->is_waiting = false;
        if (event->state.state == THREAD_BLOCKED && !call->unseen_sleep_ns)
            call->unseen_sleep_ns = event->time_ns;
        if (event->state.state == THREAD_GONE)
            end_call(calls, call, event->time_ns);
    }
}

void sampled_calls_observe(void *context, const struct event *event)
{
    struct sampled_calls *calls = context;
    static const struct regs unknown;
    static const struct stack_copy no_copy;
    if (event->type == EVENT_STATE)
        take_state(calls, event);
    const struct task *task =
        event_has_own_stack(event) ? tasks_find(calls->tasks, event->tid) : NULL;
    if (!task || (calls->functions->has_breakpoints && !task->process->code.runtimes.count))
        return;
    bool is_asleep = event->type == EVENT_WAIT_STACK ||
                     (event->type == EVENT_STATE && event->state.state == THREAD_BLOCKED);
    take_stack(calls, &(struct seen_stack){
                          event, event->type == EVENT_WAIT_STACK ? task->since_ns : event->time_ns,
                          &unknown, is_asleep ? NULL : &no_copy, false});
}

static void doubt_wait(struct sampled_calls *calls, struct call *call, struct range stretch)
{
    call->is_waiting = false;
    call->unseen_sleep_ns = stretch.start_ns;
    bool needs_proof = !call->reason || (call->span.has_fired && !call->span.may_be_several);
    if (call->reason == CERTAIN || !needs_proof)
        return;
    if (!call->has_fired &&
        minus(stretch.end_ns, call->span.sure_ns) >= limit_ns(calls, call->trigger))
        source_note(calls->host, "the recorder was late, so a slow call of %s may have been missed",
                    name_of(calls, call->trigger));
    end_call(calls, call, stretch.end_ns);
}

void sampled_calls_doubt_waits(struct sampled_calls *calls, pid_t tid, struct range stretch)
{
    for (size_t i = 0; i < calls->functions->list->count; i++) {
        uint64_t harmless_ns =
            MAX(MIN(USUAL_LATENESS_NS, limit_ns(calls, i) / 2), 3 * calls->period_ns);
        if (!calls->functions->queries[i].name || stretch.end_ns - stretch.start_ns <= harmless_ns)
            continue;
        struct habit *habit = map_object(&calls->habits, call_key(i, tid), sizeof *habit);
        habit->doubted_until_ns = stretch.end_ns;
        struct call *call = map_pointer(&calls->calls, call_key(i, tid));
        if (call && call->is_waiting)
            doubt_wait(calls, call, stretch);
    }
}

bool sampled_calls_has_thread(const struct sampled_calls *calls, pid_t tid)
{
    for (size_t i = 0; i < calls->functions->list->count; i++)
        if (map_pointer(&calls->calls, call_key(i, tid)))
            return true;
    return false;
}

void sampled_calls_tick(struct sampled_calls *calls, uint64_t now_ns)
{
    VEC(struct call *) replaced = {0};
    map_each (entry, &calls->calls) {
        struct call *call = entry->pointer;
        if (call->is_waiting)
            prove_live(call, now_ns, NULL);
        if (frame_watch_end_ns(&call->watch) <= now_ns)
            vec_push(&replaced, call);
        else
            named_call_watch(calls, call, habit_of(calls, call), now_ns);
    }
    vec_each (call, &replaced)
        end_call(calls, *call, now_ns);
    vec_free(&replaced);
}
