#include "code/stack.h"

#include <linux/perf_event.h>

#include "code/runtimes/runtime.h"

/* False if the address lies in no mapping. A guest's addresses are left out. */
static bool add_frame(struct unwound_stack *stack, uint64_t context, uint64_t address)
{
    if (context == (uint64_t)PERF_CONTEXT_KERNEL) {
        vec_push(stack->frames, (struct frame){stack->capture->kernel, address, 0});
    } else if (context == (uint64_t)PERF_CONTEXT_USER) {
        const struct mapping *mapping = address_space_find(stack->space, address);
        if (!mapping)
            return false;
        vec_push(stack->frames, (struct frame){mapping->module, address - mapping->bias, 0});
    }
    return true;
}

/* The kernel's own walk: its frames, then the user's by frame pointers, each after a marker. */
static void follow_callchain(struct unwound_stack *stack)
{
    struct cursor chain = stack->capture->callchain;
    uint64_t context = stack->capture->context;
    const struct regs *regs = stack->capture->regs;
    bool is_unwound = regs && regs_has(regs, stack->capture->arch->pc);
    for (bool is_leaf = true; chain.left && stack->frames->count < MAX_STACK_DEPTH;) {
        uint64_t address = cursor_u64(&chain);
        if (address >= (uint64_t)PERF_CONTEXT_MAX) {
            context = address;
            is_leaf = true;
            continue;
        }
        bool is_unwound_instead = context == (uint64_t)PERF_CONTEXT_USER && is_unwound;
        if (is_unwound_instead || !add_frame(stack, context, address - !is_leaf))
            return;
        is_leaf = false;
    }
}

struct walk {
    const struct process_code *code;
    struct unwound_stack stack;
    void *states[MOST_RUNTIMES];
};

static enum step_outcome ask_runtimes(void *context, struct unwind_step *step)
{
    struct walk *walk = context;
    enum step_outcome outcome = STEP_AS_USUAL;
    for (size_t i = 0; i < walk->code->runtimes.count && outcome == STEP_AS_USUAL; i++) {
        struct runtime *runtime = walk->code->runtimes.items[i];
        if (!runtime->type->step)
            continue;
        walk->stack.state = walk->states[i];
        outcome = runtime->type->step(runtime, &walk->stack, step);
        walk->states[i] = walk->stack.state;
    }
    return outcome;
}

static void walk_native(struct walk *walk)
{
    struct unwound_stack *stack = &walk->stack;
    const struct stack_capture *capture = stack->capture;
    struct frame_list *frames = stack->frames;
    follow_callchain(stack);
    size_t chain_count = frames->count;
    bool ends_in_kernel = chain_count && vec_last(frames)->module->is_kernel;
    if (capture->regs) {
        struct unwind_guide guide = {walk->code->runtimes.count ? ask_runtimes : NULL, walk};
        stack->complete =
            unwind_guided(capture->arch, stack->space, capture->regs, capture->copy, guide, frames);
        stack->unwound_count = frames->count - chain_count;
        if (!stack->complete && stack->unwound_count && capture->is_copy_short)
            vec_last(frames)->cfa = 0; /* A higher limit would not have helped. */
        stack->complete |= ends_in_kernel && !stack->unwound_count && capture->may_lack_user_stack;
    } else if (ends_in_kernel) {
        stack->complete = !stack->space->count; /* A kernel thread has no mappings. */
    } else {
        stack->complete = chain_count && frame_is_root(capture->arch, vec_last(frames));
    }
    if (!frames->count && capture->ip)
        add_frame(stack, capture->context, *capture->ip);
}

struct raw_stack stack_walk(const struct process_code *code, const struct stack_capture *capture,
                            struct frame_list *frames)
{
    struct walk walk = {.code = code,
                        .stack = {.capture = capture, .space = &code->space, .frames = frames}};
    frames->count = 0;
    walk_native(&walk);
    for (size_t i = 0; i < code->runtimes.count; i++) {
        struct runtime *runtime = code->runtimes.items[i];
        walk.stack.state = walk.states[i];
        if (runtime->type->amend_stack)
            runtime->type->amend_stack(runtime, &walk.stack);
    }
    uint32_t depth = (uint32_t)MIN(frames->count, MAX_STACK_DEPTH);
    return (struct raw_stack){frames->items, depth, walk.stack.complete && depth == frames->count};
}
