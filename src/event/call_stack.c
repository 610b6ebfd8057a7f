#include "event/call_stack.h"

/* How far down a branch's frame is looked for. It keeps the work for each one bounded. */
#define SEARCH_DEPTH 1024

#define MAX_FOUND_CALLERS (1 << 22)

void call_stack_free(struct call_stack *stack)
{
    vec_free(&stack->frames);
}

bool call_stack_next(struct call_stack *stack, struct event *event)
{
    if (!stack->ends_due && !stack->gap_due && stack->begun == stack->frames.count)
        return false;
    /* Copying is several times faster than the string instruction that a literal is cleared with.
     */
    static const struct event blank = {.slice.kind = SLICE_CALL};
    memcpy(event, &blank, sizeof blank);
    event->time_ns = stack->time_ns;
    event->pid = stack->pid;
    event->tid = stack->tid;
    if (stack->ends_due) {
        stack->ends_due--;
        event->type = EVENT_END;
        event->open_end = stack->ends_are_open;
    } else if (stack->gap_due) {
        event->type = EVENT_BEGIN;
        event->slice.kind = SLICE_GAP;
        event->slice.name = stack->gap_due;
        stack->gap_due = NULL;
    } else {
        const struct call_frame *frame = &stack->frames.items[stack->begun++];
        event->type = EVENT_BEGIN;
        event->slice.function = frame->function;
        event->slice.name = stack->catalog->functions.items[frame->function].name;
        event->open_start = frame->is_assumed;
    }
    return true;
}

static void advance(struct call_stack *stack, uint64_t time_ns)
{
    stack->time_ns = MAX(stack->time_ns, time_ns);
    stack->ends_are_open = false;
    if (stack->is_in_gap) {
        stack->ends_due += !stack->gap_due;
        stack->gap_due = NULL;
        stack->is_in_gap = false;
    }
}

static void push(struct call_stack *stack, struct call_frame frame)
{
    if (stack->frames.count < MAX_STACK_DEPTH)
        vec_push(&stack->frames, frame);
    else
        stack->excess++;
}

static void pop_to(struct call_stack *stack, size_t depth)
{
    stack->excess = 0;
    stack->frames.count = MIN(stack->frames.count, depth);
    stack->floor = MIN(stack->floor, depth);
    if (stack->begun > depth) {
        stack->ends_due += stack->begun - depth;
        stack->begun = depth;
    }
}

void call_stack_call(struct call_stack *stack, uint64_t time_ns, uint32_t function, uint64_t mark)
{
    advance(stack, time_ns);
    push(stack, (struct call_frame){.mark = mark, .function = function});
}

void call_stack_assume(struct call_stack *stack, uint64_t time_ns, uint32_t function, uint64_t mark)
{
    advance(stack, time_ns);
    push(stack, (struct call_frame){.mark = mark, .function = function, .is_assumed = true});
}

void call_stack_finish(struct call_stack *stack, uint64_t time_ns)
{
    bool was_in_gap = stack->is_in_gap;
    advance(stack, time_ns);
    pop_to(stack, 0);
    stack->ends_are_open = !was_in_gap;
}

void call_stack_gap(struct call_stack *stack, uint64_t time_ns, const char *why)
{
    call_stack_finish(stack, time_ns);
    stack->gap_due = why;
    stack->is_in_gap = true;
}

void call_stack_end_to(struct call_stack *stack, uint64_t time_ns, size_t depth)
{
    advance(stack, time_ns);
    if (depth > stack->frames.count)
        stack->excess = MIN(stack->excess, depth - stack->frames.count);
    else
        pop_to(stack, depth);
}

void call_stack_start(struct call_stack *stack, uint64_t time_ns, uint32_t function,
                      const uint32_t *callers, size_t caller_count)
{
    call_stack_finish(stack, time_ns);
    stack->floor = MIN(caller_count, MAX_STACK_DEPTH / 2);
    for (size_t i = stack->floor; i-- > 0;)
        push(stack, (struct call_frame){.function = callers[i], .is_assumed = true});
    push(stack, (struct call_frame){.function = function, .is_assumed = true});
}

/* Frames below the floor are not searched, so that both passes decide alike. */
static size_t search_bottom(const struct call_stack *stack)
{
    size_t count = stack->frames.count;
    return MAX(stack->floor, count > SEARCH_DEPTH ? count - SEARCH_DEPTH : 0);
}

static bool pop_through_mark(struct call_stack *stack, uint64_t address, bool only_interrupts)
{
    for (size_t i = stack->frames.count, bottom = search_bottom(stack); i-- > bottom;) {
        const struct call_frame *frame = &stack->frames.items[i];
        if (frame->mark == address && !frame->is_assumed &&
            (frame->is_interrupt || !only_interrupts)) {
            pop_to(stack, i);
            return true;
        }
    }
    return false;
}

static bool pop_to_caller(struct call_stack *stack, uint32_t function)
{
    for (size_t above = stack->frames.count, bottom = search_bottom(stack); above-- > bottom + 1;) {
        if (stack->frames.items[above - 1].function == function) {
            pop_to(stack, above);
            return true;
        }
    }
    return false;
}

static void pop_to_unseen_caller(struct call_stack *stack, uint32_t function)
{
    pop_to(stack, stack->floor);
    if (stack->floor) {
        stack->floor--;
        return;
    }
    push(stack, (struct call_frame){.function = function, .is_assumed = true});
    if (stack->found_callers && stack->found_callers->count < MAX_FOUND_CALLERS)
        vec_push(stack->found_callers, function);
}

static void replace_innermost(struct call_stack *stack, struct branch_target to)
{
    struct call_frame frame = {0};
    if (stack->frames.count) {
        frame = *vec_last(&stack->frames);
        if (frame.function == to.function)
            return;
        pop_to(stack, stack->frames.count - 1);
    }
    frame.function = to.function;
    frame.is_assumed = !to.is_entry && !frame.mark;
    push(stack, frame);
}

static bool is_in(const struct call_stack *stack, uint32_t function)
{
    return stack->frames.count && vec_last(&stack->frames)->function == function;
}

void call_stack_return(struct call_stack *stack, uint64_t time_ns, struct branch_target to)
{
    advance(stack, time_ns);
    if (stack->excess) {
        stack->excess--;
        return;
    }
    if (pop_through_mark(stack, to.address, false))
        return;
    if (stack->frames.count <= stack->floor + 1) {
        pop_to_unseen_caller(stack, to.function);
        return;
    }
    /* A handler returns to the code that ends it. A return to a function's entry is a retpoline's
     * jump, and the call that set it up was no call. Any other is a switch of stacks. */
    bool is_handler = vec_last(&stack->frames)->is_interrupt;
    /* The kernel may also return beside where it was entered: to restart a system call, or to skip
     * an instruction that trapped. */
    bool is_beside = stack->frames.items[stack->frames.count - 2].function == to.function;
    if (is_handler ? is_beside && !to.is_entry : to.is_entry)
        pop_to(stack, stack->frames.count - 1);
    if (is_handler || to.is_entry || !pop_to_caller(stack, to.function))
        replace_innermost(stack, to);
}

void call_stack_jump(struct call_stack *stack, uint64_t time_ns, struct branch_target to)
{
    advance(stack, time_ns);
    if (!stack->excess && !is_in(stack, to.function) &&
        (to.is_entry || !pop_to_caller(stack, to.function)))
        replace_innermost(stack, to);
}

void call_stack_unwind(struct call_stack *stack, uint64_t time_ns, struct branch_target to)
{
    advance(stack, time_ns);
    if (!pop_to_caller(stack, to.function))
        pop_to_unseen_caller(stack, to.function);
}

void call_stack_divert(struct call_stack *stack, uint64_t time_ns, uint64_t expected,
                       struct branch_target to)
{
    advance(stack, time_ns);
    if (to.address == expected || pop_through_mark(stack, to.address, true))
        return;
    if (to.is_entry)
        push(stack,
             (struct call_frame){.mark = expected, .function = to.function, .is_interrupt = true});
    else if (!is_in(stack, to.function) && !pop_to_caller(stack, to.function))
        pop_to_unseen_caller(stack, to.function);
}
