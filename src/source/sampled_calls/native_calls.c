#include "source/sampled_calls/call.h"

#include "code/symbols/function_reach.h"

/* A function saves its caller's registers within this many bytes of the top of its frame. */
#define SAVE_AREA 128

struct function {
    size_t trigger;
    struct function_reach reach;
};

struct module_functions {
    struct module *module; /* Retained. */
    VEC(struct function) all;
};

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

void native_functions_free(struct sampled_calls *calls)
{
    map_each (entry, &calls->modules) {
        struct module_functions *functions = entry->pointer;
        vec_each (function, &functions->all)
            function_reach_free(&function->reach);
        vec_free(&functions->all);
        module_release(functions->module);
        free(functions);
    }
    map_free(&calls->modules);
}

int sampled_calls_check(struct sampled_calls *calls, struct error *err)
{
    map_each (entry, &calls->tasks->processes)
        vec_each (mapping, &((const struct process *)entry->pointer)->code.space)
            functions_in(calls, mapping->module);
    return trigger_functions_check(calls->functions, err);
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

const struct function *native_function_at(struct sampled_calls *calls, size_t trigger,
                                          const struct raw_stack *stack, uint32_t at)
{
    vec_each (function, &functions_in(calls, stack->frames[at].module)->all)
        if (function->trigger == trigger && frame_is_of(function, stack, at))
            return function;
    return NULL;
}

static uint64_t caller_address(const struct raw_stack *stack, uint32_t at)
{
    return at + 1 < stack->depth ? stack->frames[at + 1].address : 0;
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

void native_call_begin(struct sampled_calls *calls, struct call *call, const struct habit *habit,
                       const struct seen_stack *seen, uint32_t at)
{
    const struct raw_stack *stack = seen->event->raw_stack;
    call->own.address = call->function->reach.ranges.items[0].start;
    call->site = hash_frames(&stack->frames[MIN(at + 1, stack->depth - 1)], 1);
    call->caller_address = caller_address(stack, at);
    call->caller_regs = recover(calls, seen, at);
    call->reason = find_reason(calls, call, habit, stack, at);
    follow_inner(calls, call, seen, at);
}

int native_call_follow(struct sampled_calls *calls, struct call *call,
                       const struct seen_stack *seen)
{
    const struct raw_stack *stack = seen->event->raw_stack;
    uint32_t at = 0;
    while (at < stack->depth &&
           (stack->frames[at].cfa < call->cfa || frame_is_named_by_runtime(&stack->frames[at])))
        at++;
    if (at == stack->depth)
        return stack->complete ? CALL_HAS_ENDED : CALL_IS_HIDDEN;
    const struct frame *frame = &stack->frames[at];
    uint64_t caller = caller_address(stack, at);
    if (frame->cfa != call->cfa ||
        (caller && call->caller_address && caller != call->caller_address) ||
        !function_reach_has(&call->function->reach, frame->module, frame->address))
        return CALL_HAS_ENDED;
    if (slept_between_calls(call, seen))
        return CALL_HAS_ENDED;
    struct regs regs = recover(calls, seen, at);
    /* A sleeping thread shows only the registers that it has saved. One such wait is let pass, but
     * a run of them must not lengthen what has been announced as one call. */
    bool lacks_counter = call->counters && !(call->counters & call->caller_regs.known & regs.known);
    if (lacks_counter && call->lacks_counter && call->span.has_fired && !call->span.may_be_several)
        return CALL_HAS_ENDED;
    call->lacks_counter = lacks_counter;
    uint64_t differing = caller_regs_merge(&call->caller_regs, &regs);
    if (differing)
        map_set_number(&calls->counters, call->site, differing);
    return !differing && follow_inner(calls, call, seen, at) ? (int)at : CALL_HAS_ENDED;
}
