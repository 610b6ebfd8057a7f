#include "source/ptrace/sampled_calls.h"

#include "base/units.h"
#include "code/symbols/function_reach.h"
#include "source/missing_function.h"

/* A function saves its caller's registers within this many bytes of the top of its frame. */
#define SAVE_AREA 128

struct function {
    size_t trigger;
    struct function_reach reach;
};

struct module_functions {
    struct module *module; /* Held. */
    VEC(struct function) all;
};

struct call {
    size_t trigger;
    pid_t pid, tid;
    const struct function *function;
    uint64_t cfa, caller_address;
    struct regs caller_regs;
    uint64_t first_ns, last_ns; /* When it was seen. */
    bool is_waiting;            /* The thread is asleep inside it. */
    bool sleeps_inside;         /* It has been seen so. */
    bool has_unseen_sleep;      /* The thread has slept since last_ns, nobody knows where. */
    bool has_fired;
};

/* A stack, with what was known of the thread then. */
struct sighting {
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
    return SECOND / calls->config->sample_hz / 2;
}

void sampled_calls_init(struct sampled_calls *calls, const struct source_config *config,
                        const struct source_host *host)
{
    *calls = (struct sampled_calls){
        .config = config, .host = host, .tasks = target_tasks(host->target), .sink = host->sink};
    for (size_t i = 0; i < config->triggers.count; i++)
        if (config->triggers.items[i].kind == TRIGGER_SLOW)
            function_query_parse(&calls->queries[i], config->triggers.items[i].name);
}

void sampled_calls_free(struct sampled_calls *calls)
{
    for (size_t i = 0; i < MAX_TRIGGERS; i++) {
        if (calls->was_missed[i] && !calls->was_found[i])
            missing_function_note(calls->host, &calls->config->triggers.items[i], "seen");
        function_query_free(&calls->queries[i]);
    }
    map_each (entry, &calls->modules) {
        struct module_functions *functions = entry->pointer;
        vec_each (function, &functions->all)
            function_reach_free(&function->reach);
        vec_free(&functions->all);
        module_release(functions->module);
        free(functions);
    }
    map_each (entry, &calls->calls)
        free(entry->pointer);
    map_free(&calls->modules);
    map_free(&calls->calls);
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
    for (size_t i = 0; i < MAX_TRIGGERS && module->fd >= 0; i++) {
        found.count = 0;
        if (calls->queries[i].name)
            function_query_find(&calls->queries[i], module, &found);
        vec_each (symbol, &found) {
            if (symbol->flags & SYMBOL_RESOLVER)
                continue;
            vec_push(&functions->all, (struct function){.trigger = i});
            function_reach_find(&vec_last(&functions->all)->reach, module, ARCH_NATIVE,
                                (struct code_range){symbol->start, symbol->size});
            calls->was_found[i] = true;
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
    for (size_t i = 0; i < MAX_TRIGGERS; i++) {
        if (!calls->queries[i].name || calls->config->triggers.items[i].is_claimed)
            continue;
        if (missing_function_check(calls->tasks, calls->config, i, &calls->queries[i],
                                   calls->was_found[i], err) < 0)
            return -1;
        calls->was_missed[i] = !calls->was_found[i];
    }
    return 0;
}

/* `stack` ends at the call's own frame, or is NULL. */
static void prove_live(struct sampled_calls *calls, struct call *call, uint64_t time_ns,
                       const struct raw_stack *stack)
{
    const struct trigger_list *triggers = &calls->config->triggers;
    call->last_ns = MAX(call->last_ns, time_ns);
    if (call->has_fired || !sampler_may_fire(calls->config, call->trigger) ||
        call->last_ns - call->first_ns < triggers->items[call->trigger].threshold_ns)
        return;
    call->has_fired = true;
    struct event event = trigger_event(triggers, call->trigger, call->pid, call->tid,
                                       call->first_ns - margin_ns(calls));
    const struct function_reach *reach = &call->function->reach;
    struct frame own = {reach->module, reach->ranges.items[0].start, 0};
    event.raw_stack = stack ? stack : &(struct raw_stack){&own, 1, false};
    sink_send(calls->sink, &event);
}

static void end_call(struct sampled_calls *calls, struct call *call, uint64_t by_ns)
{
    struct event event = trigger_end_event(call->trigger, call->pid, call->tid,
                                           MIN(by_ns, call->last_ns + margin_ns(calls)));
    if (call->has_fired)
        sink_send(calls->sink, &event);
    map_remove(&calls->calls, call_key(call->trigger, call->tid));
    free(call);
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

static struct regs recover(struct sampled_calls *calls, const struct sighting *sighting,
                           uint32_t at)
{
    const struct frame *frames = sighting->event->raw_stack->frames;
    struct stack_copy copy = sighting->copy ? *sighting->copy : (struct stack_copy){0};
    if (!sighting->copy) {
        copy.address = frames[0].cfa - SAVE_AREA;
        size_t size = MIN(frames[at].cfa - copy.address, calls->config->stack_size);
        vec_reserve(&calls->bytes, size);
        ssize_t got =
            procfs_read_memory(sighting->event->tid, copy.address, calls->bytes.items, size);
        copy.bytes = calls->bytes.items;
        copy.size = (size_t)MAX(got, 0);
    }
    return caller_regs_recover(&calls->caller_regs, frames, at + 1, sighting->regs, &copy);
}

static void see(struct sampled_calls *calls, struct call *call, const struct sighting *sighting,
                uint32_t at)
{
    const struct raw_stack *stack = sighting->event->raw_stack;
    call->is_waiting = !sighting->copy;
    call->sleeps_inside |= call->is_waiting;
    call->has_unseen_sleep = false;
    prove_live(calls, call, sighting->event->time_ns,
               &(struct raw_stack){stack->frames + at, stack->depth - at, stack->complete});
}

/* Returns whether the call may still be going on. */
static bool follow(struct sampled_calls *calls, struct call *call, const struct sighting *sighting)
{
    const struct raw_stack *stack = sighting->event->raw_stack;
    uint32_t at = 0;
    while (at < stack->depth && stack->frames[at].cfa < call->cfa)
        at++;
    if (at == stack->depth)
        return !stack->complete;
    const struct frame *frame = &stack->frames[at];
    uint64_t caller = caller_address(stack, at);
    if (frame->cfa != call->cfa ||
        (caller && call->caller_address && caller != call->caller_address) ||
        !function_reach_has(&call->function->reach, frame->module, frame->address))
        return false;
    /* A sleep most likely parts two calls, unless this function is known to sleep. */
    if (call->has_unseen_sleep && sighting->copy && !call->sleeps_inside && !call->has_fired)
        return false;
    struct regs regs = recover(calls, sighting, at);
    if (!caller_regs_merge(&call->caller_regs, &regs))
        return false;
    see(calls, call, sighting, at);
    return true;
}

static void discover(struct sampled_calls *calls, size_t trigger, const struct sighting *sighting)
{
    const struct event *event = sighting->event;
    const struct raw_stack *stack = event->raw_stack;
    for (uint32_t at = stack->depth; at--;) {
        vec_each (function, &functions_in(calls, stack->frames[at].module)->all) {
            if (function->trigger != trigger || !stack->frames[at].cfa ||
                !frame_is_of(function, stack, at))
                continue;
            struct call *call = must_calloc(1, sizeof *call);
            *call = (struct call){.trigger = trigger,
                                  .pid = event->pid,
                                  .tid = event->tid,
                                  .function = function,
                                  .cfa = stack->frames[at].cfa,
                                  .caller_address = caller_address(stack, at),
                                  .caller_regs = recover(calls, sighting, at),
                                  .first_ns = sighting->since_ns};
            map_set_pointer(&calls->calls, call_key(trigger, event->tid), call);
            see(calls, call, sighting, at);
            return;
        }
    }
}

static void weigh(struct sampled_calls *calls, const struct sighting *sighting)
{
    for (size_t i = 0; i < calls->config->triggers.count; i++) {
        struct call *call = map_pointer(&calls->calls, call_key(i, sighting->event->tid));
        if (!calls->queries[i].name || (call && follow(calls, call, sighting)))
            continue;
        if (call)
            end_call(calls, call, MAX(sighting->since_ns, call->last_ns));
        discover(calls, i, sighting);
    }
}

void sampled_calls_sample(struct sampled_calls *calls, const struct event *sample,
                          const struct regs *regs, const struct stack_copy *copy)
{
    weigh(calls, &(struct sighting){sample, sample->time_ns, regs, copy});
}

void sampled_calls_observe(void *context, const struct event *event)
{
    struct sampled_calls *calls = context;
    static const struct regs unknown;
    if (event->type == EVENT_WAIT_STACK)
        weigh(calls, &(struct sighting){event, tasks_find(calls->tasks, event->tid)->since_ns,
                                        &unknown, NULL});
    for (size_t i = 0; event->type == EVENT_STATE && i < calls->config->triggers.count; i++) {
        struct call *call = map_pointer(&calls->calls, call_key(i, event->tid));
        if (!call)
            continue;
        if (call->is_waiting)
            prove_live(calls, call, event->time_ns, NULL);
        call->is_waiting = false;
        call->has_unseen_sleep |= event->state.state == THREAD_BLOCKED;
        if (event->state.state == THREAD_GONE)
            end_call(calls, call, event->time_ns);
    }
}

void sampled_calls_tick(struct sampled_calls *calls, uint64_t now_ns)
{
    map_each (entry, &calls->calls) {
        struct call *call = entry->pointer;
        if (call->is_waiting)
            prove_live(calls, call, now_ns, NULL);
    }
}
