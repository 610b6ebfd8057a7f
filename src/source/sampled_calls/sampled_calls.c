#include "source/sampled_calls/sampled_calls.h"

#include "base/units.h"
#include "code/runtimes/places.h"
#include "code/symbols/function_reach.h"
#include "source/sampled_calls/frame_watch.h"
#include "source/sampled_calls/inner_calls.h"
#include "source/sampled_calls/named_frames.h"

/* A function saves its caller's registers within this many bytes of the top of its frame. */
#define SAVE_AREA 128

#define REMEMBERED_SLEEPS 4

/* An interpreter reads files as it starts. A thread that waits for work idles for longer than this.
 */
#define LEAST_IDLE_NS (100 * MILLISECOND)

/* Other users of debug registers give way within a few ticks. */
#define MOST_REFUSALS 5

/* What is known of one thread's dealings with one trigger's function. */
struct habit {
    /* Hashes of the stacks of its latest sleeps outside the function. */
    uint64_t sleeps[REMEMBERED_SLEEPS];
    size_t sleep_count;

    /* Once it has slept twice at one of those places: a hash of that stack's root. The loader's
     * stacks have another root than the program's, so its sleeps tell nothing about later calls. */
    uint64_t root;

    uint64_t idle_ns; /* How long it has slept at places where it had slept before. */
    bool is_idle;     /* Its latest sleep outside is at such a place. */

    bool may_be_hidden;  /* Its last stack with no call was cut, or had a frame with no name yet. */
    bool sleeps_outside; /* It is asleep there now. */
    uint64_t outside_until_ns; /* No call can have begun before this. */
    uint64_t preempted_at_ns;  /* If not 0, it has been waiting for a CPU since then. */
    uint64_t preempted_ns;     /* How long it has done so since its last stack. */
    uint64_t cut_since_ns;     /* If not 0, its stacks have been too deep to copy since then. */
    uint64_t inside_ns;        /* When its last call was last seen. */
    uint64_t inlined_since_ns; /* If not 0, stacks have shown it inlined from then to inside_ns. */
    uint64_t watched_ns;       /* When a watch was last set on a call. */
};

/* Why stacks that agree are taken for one call. */
enum reason { NO_REASON, LIKELY, CERTAIN, WATCHED };

struct function {
    size_t trigger;
    struct function_reach reach;
};

struct module_functions {
    struct module *module; /* Retained. */
    VEC(struct function) all;
};

struct call {
    struct span span; /* With no reason, it is open only during a wait. */
    enum reason reason;
    uint64_t counters;  /* If it is CERTAIN only because these registers count the calls. */
    bool lacks_counter; /* The latest stack did not show one of them. */
    pid_t pid, tid;
    size_t trigger;
    const struct function *function; /* NULL if its runtime names it. */
    struct frame own;                /* A frame of the function. Its module is retained. */
    struct frame_watch watch;
    unsigned refusals;
    bool is_inlined;
    bool follows_another; /* A stack just before its first may have had another call of it. */
    uint64_t site;        /* A hash of the caller's module and address. */
    uint64_t cfa, caller_address;
    struct regs caller_regs;
    struct inner_calls inner;
    uint64_t first_ns, last_ns; /* When it was seen. */
    uint64_t earliest_ns;
    bool has_fired;
    bool is_waiting;          /* The thread is asleep inside it. */
    bool sleeps_inside;       /* It has been seen so. */
    uint64_t unseen_sleep_ns; /* If not 0: when it first slept after last_ns, nobody knows where. */
};

/* A stack, with what was known of the thread then. */
struct seen_stack {
    const struct event *event;
    uint64_t since_ns;
    const struct regs *regs;
    const struct stack_copy *copy; /* NULL for a thread that is asleep, and can still be read. */
};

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
    map_each (entry, &calls->modules) {
        struct module_functions *functions = entry->pointer;
        vec_each (function, &functions->all)
            function_reach_free(&function->reach);
        vec_free(&functions->all);
        module_release(functions->module);
        free(functions);
    }
    map_free(&calls->modules);
    map_free(&calls->calls);
    map_free_objects(&calls->habits);
    map_free(&calls->counters);
    loops_free(&calls->loops);
    caller_regs_free(&calls->caller_regs);
    vec_free(&calls->bytes);
}

static const struct module_functions *functions_in(struct sampled_calls *calls,
                                                   struct module *module)
{
    struct module_functions *functions = map_pointer(&calls->modules, (uintptr_t)module);
    if (functions)
        return functions;
    functions = must_calloc(1, sizeof *functions);
    functions->module = module_retain(module);
    map_set_pointer(&calls->modules, (uintptr_t)module, functions);
    struct symbol_list found = {0};
    for (size_t i = 0; i < MAX_TRIGGERS && module->fd >= 0 && !module->is_view; i++) {
        found.count = 0;
        if (calls->functions->queries[i].name)
            function_query_find(&calls->functions->queries[i], module, &found);
        vec_each (symbol, &found) {
            if (symbol->flags & SYMBOL_RESOLVER)
                continue;
            vec_push(&functions->all, (struct function){.trigger = i});
            function_reach_find(&vec_last(&functions->all)->reach, module, ARCH_NATIVE,
                                (struct code_range){symbol->start, symbol->size});
            calls->functions->was_found[i] = true;
        }
    }
    vec_free(&found);
    return functions;
}

int sampled_calls_check(struct sampled_calls *calls, struct error *err)
{
    map_each (entry, &calls->tasks->processes)
        vec_each (mapping, &((const struct process *)entry->pointer)->code.space)
            functions_in(calls, mapping->module);
    return trigger_functions_check(calls->functions, err);
}

/* `stack` ends at the call's own frame, or is NULL. */
static void prove_live(struct call *call, uint64_t time_ns, const struct raw_stack *stack)
{
    call->last_ns = MAX(call->last_ns, time_ns);
    span_extend(&call->span, call->last_ns, stack ?: &(struct raw_stack){&call->own, 1, false});
    call->has_fired |= call->span.has_fired;
}

static uint64_t limit_ns(const struct sampled_calls *calls, size_t trigger)
{
    return triggers_limit_ns(calls->host->triggers, trigger);
}

static const char *name_of(const struct sampled_calls *calls, size_t trigger)
{
    return calls->functions->list->items[trigger].name;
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
    if (call->unseen_sleep_ns)
        span_cut_between(&call->span, MIN(end_ns, call->unseen_sleep_ns), by_ns);
    else
        span_cut(&call->span, end_ns);
    free_call(calls, call);
}

static uint64_t caller_address(const struct raw_stack *stack, uint32_t at)
{
    return at + 1 < stack->depth ? stack->frames[at + 1].address : 0;
}

/* Code that the function jumps to may have other callers, so the call must be seen to be of it. */
static bool frame_is_of(const struct function *function, const struct raw_stack *stack, uint32_t at)
{
    const struct function_reach *reach = &function->reach;
    const struct frame *frame = &stack->frames[at];
    const struct code_range *body = reach->ranges.items;
    uint64_t target;
    return frame->address - body->start < body->size ||
           (function_reach_has(reach, frame->module, frame->address) && at + 1 < stack->depth &&
            frame[1].module == reach->module &&
            module_call_before(reach->module, ARCH_NATIVE, frame[1].address + 1, &target) ==
                CALL_DIRECT &&
            target == body->start);
}

static struct regs recover(struct sampled_calls *calls, const struct seen_stack *seen, uint32_t at)
{
    const struct frame *frames = seen->event->raw_stack->frames;
    struct stack_copy copy = seen->copy ? *seen->copy : (struct stack_copy){0};
    if (!seen->copy) {
        copy.address = frames[0].cfa - SAVE_AREA;
        size_t size = MIN(frames[at].cfa - copy.address, calls->stack_size);
        vec_reserve(&calls->bytes, size);
        ssize_t got = procfs_read_memory(seen->event->tid, copy.address, calls->bytes.items, size);
        copy.bytes = calls->bytes.items;
        copy.size = (size_t)MAX(got, 0);
    }
    return caller_regs_recover(&calls->caller_regs, frames, at + 1, seen->regs, &copy);
}

struct recovery {
    struct sampled_calls *calls;
    const struct seen_stack *seen;
};

static struct regs recover_for_inner(void *context, uint32_t at)
{
    struct recovery *recovery = context;
    return recover(recovery->calls, recovery->seen, at);
}

/* False if what the function is doing shows that this is another call. */
static bool follow_inner(struct sampled_calls *calls, struct call *call,
                         const struct seen_stack *seen, uint32_t at)
{
    return call->reason == CERTAIN ||
           inner_calls_advance(&call->inner, &calls->loops, seen->event->raw_stack, at,
                               recover_for_inner, &(struct recovery){calls, seen});
}

static void note_unsure(const struct sampled_calls *calls, const struct call *call)
{
    source_note(calls->host,
                "%s stayed on a thread's stack past its limit, but samples cannot tell whether "
                "that was one call or many, so it did not fire; %s",
                name_of(calls, call->trigger),
                call->is_inlined ? "it was inlined there, so name its caller"
                : calls->functions->has_breakpoints
                    ? "its frame could not be watched, or no hardware breakpoint was free"
                : call->function ? "perf_event_open, a zone or --calls times each call"
                                 : "with perf_event_open they can");
}

static void see(struct sampled_calls *calls, struct call *call, const struct seen_stack *seen,
                uint32_t at)
{
    const struct raw_stack *stack = seen->event->raw_stack;
    size_t trigger = call->trigger;
    /* A wait is within one call, so one that follows the first stack at once needs no proof. */
    bool is_one_wait = !seen->copy && seen->since_ns < call->first_ns + calls->period_ns;
    if (span_is_open(&call->span) && !call->span.has_fired)
        call->span.may_be_several = (call->reason == LIKELY || call->lacks_counter) && !is_one_wait;
    if (!span_is_open(&call->span) && (call->reason || !seen->copy))
        call->span = span_begin_sampled(calls->host->triggers, trigger, call->pid, call->tid,
                                        MAX(seen->since_ns - margin_ns(calls), call->earliest_ns),
                                        seen->since_ns);
    if (call->reason == WATCHED && !call->is_waiting && !is_one_wait &&
        (!call->watch.since_ns || call->watch.since_ns > call->last_ns))
        call->span.sure_ns = MIN(seen->since_ns, call->watch.since_ns ?: UINT64_MAX);
    call->span.resolution_ns = calls->period_ns;
    if (call->reason == WATCHED && call->follows_another && span_is_open(&call->span))
        span_start_over(&call->span, call->span.sure_ns);
    if (!call->reason)
        triggers_set_hint(calls->host->triggers, trigger,
                          "stacks could not tell all its calls apart, so those were timed only "
                          "while they waited");
    if (!call->reason && !call->has_fired &&
        minus(seen->since_ns, call->first_ns) >= limit_ns(calls, trigger))
        note_unsure(calls, call);
    call->is_waiting = !seen->copy;
    call->sleeps_inside |= call->is_waiting;
    call->unseen_sleep_ns = 0;
    prove_live(call, seen->event->time_ns,
               &(struct raw_stack){stack->frames + at, stack->depth - at, stack->complete});
}

static enum frame_match match_at(const struct sampled_calls *calls, size_t trigger,
                                 const struct event *event, uint32_t at)
{
    return named_frame_match(event->raw_stack, at, event->time_ns, name_of(calls, trigger),
                             &calls->functions->queries[trigger]);
}

/* A sleep most likely parts two calls, unless this function is known to sleep. */
static bool slept_between_calls(const struct call *call, const struct seen_stack *seen)
{
    return call->reason != WATCHED && call->unseen_sleep_ns && seen->copy && !call->sleeps_inside &&
           !call->span.has_fired;
}

static bool is_inlined_at(const struct raw_stack *stack, uint32_t at)
{
    const struct frame *frame = &stack->frames[at];
    return frame->module->is_view ||
           (frame->address & PLACE_BIT && frame->module->runtime &&
            runtime_place_at(frame->module->runtime, frame->address).is_inlined);
}

/* The CFA of a frame that lasts no longer than this call, or 0. An inlined call has no frame, and
 * nothing is written when it begins. But one call that it makes lies within one call of it. */
static uint64_t cfa_to_watch(const struct raw_stack *stack, uint32_t at)
{
    uint64_t own = stack->frames[at].cfa;
    if (!is_inlined_at(stack, at))
        return own;
    while (at && stack->frames[at].cfa == own)
        at--;
    return stack->frames[at].cfa < own ? stack->frames[at].cfa : 0;
}

/* As follow(). The caller's address is no guide, since it changes when the caller is compiled. */
static bool follow_named(struct sampled_calls *calls, struct call *call,
                         const struct seen_stack *seen)
{
    const struct raw_stack *stack = seen->event->raw_stack;
    bool may_be_hidden = !stack->complete;
    if (frame_watch_end_ns(&call->watch) <= seen->since_ns)
        return false;
    for (uint32_t at = stack->depth; at--;) {
        enum frame_match match = match_at(calls, call->trigger, seen->event, at);
        may_be_hidden |= match == FRAME_IS_UNKNOWN;
        if (match != FRAME_IS_IT)
            continue;
        if (cfa_to_watch(stack, at) != call->cfa)
            return !stack->complete && call->reason == WATCHED;
        if (slept_between_calls(call, seen))
            return false;
        see(calls, call, seen, at);
        return true;
    }
    return may_be_hidden && (call->reason == WATCHED || seen->copy);
}

/* Returns whether the call may still be going on. */
static bool follow(struct sampled_calls *calls, struct call *call, const struct seen_stack *seen)
{
    const struct raw_stack *stack = seen->event->raw_stack;
    if (!call->function)
        return follow_named(calls, call, seen);
    uint32_t at = 0;
    while (at < stack->depth &&
           (stack->frames[at].cfa < call->cfa || frame_is_named_by_runtime(&stack->frames[at])))
        at++;
    if (at == stack->depth)
        return !stack->complete;
    const struct frame *frame = &stack->frames[at];
    uint64_t caller = caller_address(stack, at);
    if (frame->cfa != call->cfa ||
        (caller && call->caller_address && caller != call->caller_address) ||
        !function_reach_has(&call->function->reach, frame->module, frame->address))
        return false;
    if (slept_between_calls(call, seen))
        return false;
    struct regs regs = recover(calls, seen, at);
    /* A sleeping thread shows only the registers that it has saved. One such wait is let pass, but
     * a run of them must not lengthen what has been announced as one call. */
    bool lacks_counter = call->counters && !(call->counters & call->caller_regs.known & regs.known);
    if (lacks_counter && call->lacks_counter && call->span.has_fired && !call->span.may_be_several)
        return false;
    call->lacks_counter = lacks_counter;
    uint64_t differing = caller_regs_merge(&call->caller_regs, &regs);
    if (differing)
        map_set_number(&calls->counters, call->site, differing);
    if (differing || !follow_inner(calls, call, seen, at))
        return false;
    see(calls, call, seen, at);
    return true;
}

static uint64_t hash_frames(const struct frame *frames, size_t count)
{
    uint64_t hash = 1;
    for (const struct frame *frame = frames; frame < frames + count; frame++)
        hash = (hash ^ hash >> 29 ^ (uintptr_t)frame->module << 16 ^ frame->address) *
               0x9e3779b97f4a7c15u;
    return hash;
}

static uint64_t hash_root(const struct raw_stack *stack)
{
    return stack->complete ? hash_frames(stack->frames + stack->depth - 1, 1) : 1;
}

static void remember_sleep(struct habit *habit, const struct raw_stack *stack)
{
    uint64_t hash = hash_frames(stack->frames, stack->depth);
    habit->is_idle = false;
    for (size_t i = 0; i < REMEMBERED_SLEEPS; i++)
        habit->is_idle |= habit->sleeps[i] == hash;
    if (habit->is_idle)
        habit->root = hash_root(stack);
    habit->sleeps[habit->sleep_count++ % REMEMBERED_SLEEPS] = hash;
}

static enum reason find_reason(struct sampled_calls *calls, struct call *call,
                               const struct habit *habit, const struct raw_stack *stack,
                               uint32_t at)
{
    if (!callers_may_loop(&calls->loops, stack, at))
        return CERTAIN;
    if (at + 1 < stack->depth && !callers_may_loop(&calls->loops, stack, at + 1))
        call->counters =
            loops_at(&calls->loops, &stack->frames[at + 1]).counters & call->caller_regs.known;
    if (call->counters)
        return CERTAIN;
    bool is_counted = map_number(&calls->counters, call->site) & call->caller_regs.known;
    return is_counted || habit->root == hash_root(stack) ? LIKELY : NO_REASON;
}

/* A function is inlined because it is short or is called often, so for that nothing but proof will
 * do. The same goes for any function, where a watch could have given proof. */
static enum reason find_named_reason(const struct sampled_calls *calls, const struct call *call,
                                     const struct habit *habit, const struct raw_stack *stack,
                                     uint32_t at)
{
    if (calls->functions->has_breakpoints)
        return call->cfa && at + 1 < stack->depth ? WATCHED : NO_REASON;
    return !call->is_inlined && habit->idle_ns >= LEAST_IDLE_NS && habit->root == hash_root(stack)
               ? LIKELY
               : NO_REASON;
}

/* One inlined call that makes several calls is followed as several, so none of those may fire. */
static void note_inlined_run(const struct sampled_calls *calls, const struct call *call,
                             struct habit *habit)
{
    if (!call->is_inlined || !call->follows_another || !habit->inlined_since_ns)
        habit->inlined_since_ns = call->is_inlined ? call->first_ns : 0;
    else if (minus(call->first_ns, habit->inlined_since_ns) >= limit_ns(calls, call->trigger))
        note_unsure(calls, call);
}

static void note_named(struct sampled_calls *calls, size_t trigger)
{
    struct trigger_functions *functions = calls->functions;
    if (calls->was_named[trigger])
        return;
    calls->was_named[trigger] = functions->was_found[trigger] = true;
    trigger_functions_publish(functions);
    triggers_set_partial(calls->host->triggers, trigger);
    const struct trigger_spec *spec = &functions->list->items[trigger];
    if (functions->is_sought_in_stacks[trigger] && !spec->percentile &&
        spec->type->subject != SUBJECT_ENTRY)
        return;
    source_note(calls->host,
                "%s has no address to break at, so its calls are found in samples, %s apart%s",
                spec->name, format_duration(calls->period_ns).text,
                spec->percentile ? "; those give no percentile, so give it a time as its limit"
                : spec->type->subject == SUBJECT_ENTRY ? ", and shorter ones may be missed"
                                                       : "");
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
                          .site = hash_frames(&stack->frames[MIN(at + 1, stack->depth - 1)], 1),
                          .cfa = frame->cfa,
                          .caller_address = caller_address(stack, at),
                          .follows_another =
                              habit->inside_ns > habit->outside_until_ns ||
                              minus(seen->since_ns, habit->inside_ns) < 2 * calls->period_ns,
                          .first_ns = seen->since_ns,
                          .earliest_ns = MIN(habit->outside_until_ns, seen->since_ns)};
    map_set_pointer(&calls->calls, call_key(trigger, event->tid), call);
    if (function) {
        call->own = (struct frame){frame->module, function->reach.ranges.items[0].start, 0};
        call->caller_regs = recover(calls, seen, at);
        call->reason = find_reason(calls, call, habit, stack, at);
        follow_inner(calls, call, seen, at);
    } else {
        note_named(calls, trigger);
        call->is_inlined = is_inlined_at(stack, at);
        call->cfa = cfa_to_watch(stack, at);
        call->reason = find_named_reason(calls, call, habit, stack, at);
        note_inlined_run(calls, call, habit);
        call->follows_another |= habit->may_be_hidden;
    }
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
        enum frame_match match = match_at(calls, trigger, seen->event, at);
        has_unknown |= match == FRAME_IS_UNKNOWN;
        if (match == FRAME_IS_IT) {
            begin_call(calls, trigger, NULL, habit, seen, at);
            return true;
        }
        if (calls->functions->has_breakpoints || !stack->frames[at].cfa)
            continue;
        vec_each (function, &functions_in(calls, stack->frames[at].module)->all) {
            if (function->trigger == trigger && frame_is_of(function, stack, at)) {
                begin_call(calls, trigger, function, habit, seen, at);
                return true;
            }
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
        remember_sleep(habit, seen->event->raw_stack);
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

static void take_stack(struct sampled_calls *calls, const struct seen_stack *seen)
{
    for (size_t i = 0; i < calls->functions->list->count; i++) {
        uint64_t key = call_key(i, seen->event->tid);
        struct call *call = map_pointer(&calls->calls, key);
        if (!calls->functions->queries[i].name)
            continue;
        struct habit *habit = map_object(&calls->habits, key, sizeof *habit);
        bool goes_on = call && follow(calls, call, seen);
        if (call && !goes_on)
            end_call(calls, call, MAX(seen->since_ns, call->last_ns));
        if (goes_on || discover(calls, i, habit, seen))
            habit->cut_since_ns = 0;
        else
            see_no_call(calls, i, habit, seen);
        habit->preempted_ns = 0;
    }
}

void sampled_calls_sample(struct sampled_calls *calls, const struct event *sample,
                          const struct regs *regs, const struct stack_copy *copy)
{
    take_stack(calls, &(struct seen_stack){sample, sample->time_ns, regs, copy});
}

static void change_state(struct habit *habit, const struct event *event)
{
    if (habit->sleeps_outside && habit->is_idle)
        habit->idle_ns += minus(event->time_ns, habit->outside_until_ns);
    if (habit->sleeps_outside)
        habit->outside_until_ns = event->time_ns;
    habit->sleeps_outside = false;
    if (habit->preempted_at_ns)
        habit->preempted_ns += minus(event->time_ns, habit->preempted_at_ns);
    habit->preempted_at_ns = event->state.state == THREAD_PREEMPTED ? event->time_ns : 0;
}

static void take_state(struct sampled_calls *calls, const struct event *event)
{
    for (size_t i = 0; i < calls->functions->list->count; i++) {
        uint64_t key = call_key(i, event->tid);
        struct habit *habit = map_pointer(&calls->habits, key);
        if (habit)
            change_state(habit, event);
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
            span_cut(&call->span, event->time_ns);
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
                          &unknown, is_asleep ? NULL : &no_copy});
}

bool sampled_calls_has_thread(const struct sampled_calls *calls, pid_t tid)
{
    for (size_t i = 0; i < calls->functions->list->count; i++)
        if (map_pointer(&calls->calls, call_key(i, tid)))
            return true;
    return false;
}

static void update_watch(struct sampled_calls *calls, struct call *call, uint64_t now_ns)
{
    struct habit *habit = habit_of(calls, call);
    if (call->reason != WATCHED || call->watch.since_ns ||
        !frame_watch_is_due(call->last_ns - call->first_ns, minus(now_ns, habit->watched_ns),
                            calls->period_ns, limit_ns(calls, call->trigger)))
        return;
    if (!calls->has_claimed_watch)
        triggers_claim_breakpoints(calls->host->triggers, 1);
    calls->has_claimed_watch = true;
    if (calls->watch_count < MOST_FRAME_WATCHES &&
        frame_watch_set(&call->watch, call->tid, call->cfa, calls->tasks->clock)) {
        calls->watch_count++;
        habit->watched_ns = now_ns;
    } else if (++call->refusals == MOST_REFUSALS) {
        call->reason = NO_REASON;
        if (!call->is_waiting)
            span_cut(&call->span, call->last_ns);
    }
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
            update_watch(calls, call, now_ns);
    }
    vec_each (call, &replaced)
        end_call(calls, *call, now_ns);
    vec_free(&replaced);
}
