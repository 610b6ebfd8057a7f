/* A shadow call stack: it turns one thread's calls, returns and jumps into the begin and end events
 * of its call slices. The call tracer and Intel PT both use it. Report one branch, then take events
 * with call_stack_next() until there are none.
 *
 * Set `catalog`, `pid` and `tid`, and leave the rest zero. Functions are ids in the catalog. A time
 * that is earlier than the one before is treated as equal to it. */
#pragma once

#include "event/catalog.h"

struct call_frame {
    uint64_t mark; /* Identifies its end: a return address, or a stack pointer. */
    uint32_t function;
    bool is_assumed; /* Its call was not seen. */
    bool is_interrupt;
};

NAMED_VEC(function_list, uint32_t);

struct call_stack {
    const struct catalog *catalog;
    pid_t pid, tid;

    /* If set, callers that are first seen when they are returned to are appended here. */
    struct function_list *found_callers;

    VEC(struct call_frame) frames; /* Root first. */
    uint64_t excess;               /* Calls past MAX_STACK_DEPTH, which get no slices. */
    size_t floor; /* The outermost frames, from call_stack_start(), not yet returned to. */

    uint64_t time_ns;
    size_t begun, ends_due;
    bool ends_are_open;
    const char *gap_due;
    bool is_in_gap;
};

void call_stack_free(struct call_stack *stack);

/* False when the last branch has no more events. */
bool call_stack_next(struct call_stack *stack, struct event *event);

void call_stack_call(struct call_stack *stack, uint64_t time_ns, uint32_t function, uint64_t mark);

/* A call that was made before the trace began. Give them root first. */
void call_stack_assume(struct call_stack *stack, uint64_t time_ns, uint32_t function,
                       uint64_t mark);

/* Cuts every call short, and shows a gap until the next branch. `why` must last as long as the
 * catalog. */
void call_stack_gap(struct call_stack *stack, uint64_t time_ns, const char *why);

/* The trace ends: every call is cut short, and a gap ends. */
void call_stack_finish(struct call_stack *stack, uint64_t time_ns);

/* --- For a tracer that sees exits, and whose marks are stack pointers. --- */

/* Ends calls until `depth` are left. */
void call_stack_end_to(struct call_stack *stack, uint64_t time_ns, size_t depth);

/* --- For a tracer that sees only branch targets, and whose marks are return addresses. --- */

struct branch_target {
    uint64_t address;
    uint32_t function;
    bool is_entry; /* The address is the function's first. */
};

/* Begins in `function`, at the start of a trace or after a gap. `callers` are innermost first, and
 * are what an earlier pass over the same branches put in `found_callers`. Without them, a caller's
 * slice begins only when it is returned to. */
void call_stack_start(struct call_stack *stack, uint64_t time_ns, uint32_t function,
                      const uint32_t *callers, size_t caller_count);

void call_stack_return(struct call_stack *stack, uint64_t time_ns, struct branch_target to);

/* A jump to another function takes the place of the innermost call, as a tail call or a PLT stub
 * does. One into the middle of a caller ends the calls in between. */
void call_stack_jump(struct call_stack *stack, uint64_t time_ns, struct branch_target to);

/* A jump that is known to lead to a caller, as a longjmp or an exception does. */
void call_stack_unwind(struct call_stack *stack, uint64_t time_ns, struct branch_target to);

/* The thread would have gone on at `expected`, and was sent elsewhere: into a signal handler or the
 * kernel, or back from one. */
void call_stack_divert(struct call_stack *stack, uint64_t time_ns, uint64_t expected,
                       struct branch_target to);
