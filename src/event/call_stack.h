/* Turns one thread's branches into the begins and ends of its call slices. It knows nothing of
 * where they come from. Tell it of one branch, then take events until there are none. Set
 * `catalog`, `pid` and `tid`, and leave the rest zero. Functions are ids in the catalog. Time never
 * goes back: an earlier time is taken as the latest one. */
#pragma once

#include "event/catalog.h"

struct call_frame {
    uint64_t mark; /* What its end is known by: a return address, or a stack pointer. */
    uint32_t function;
    bool is_assumed; /* Its call was not seen. */
    bool is_interrupt;
};

struct function_list {
    uint32_t *items;
    size_t count, capacity;
};

struct call_stack {
    const struct catalog *catalog;
    pid_t pid, tid;

    /* If set, it gains each caller that shows itself only when it is returned to. */
    struct function_list *found_callers;

    VEC(struct call_frame) frames; /* Root first. */
    uint64_t excess;               /* Calls past MAX_STACK_DEPTH, which get no slices. */
    size_t floor;                  /* How many frames have not been returned to yet. */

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

/* --- For a tracer that sees only where branches land, and whose marks are return addresses. --- */

struct landing {
    uint64_t address;
    uint32_t function;
    bool is_entry; /* The address is the function's first. */
};

/* The first place after the start or a gap. `callers` are innermost first: what `found_callers`
 * gained from the same branches in an earlier pass. Without them, each caller's slice begins only
 * when it is returned to. */
void call_stack_start(struct call_stack *stack, uint64_t time_ns, uint32_t function,
                      const uint32_t *callers, size_t caller_count);

void call_stack_return(struct call_stack *stack, uint64_t time_ns, struct landing to);

/* A jump to another function takes the place of the innermost call, as a tail call or a PLT stub
 * does. One into the middle of a caller ends the calls in between. */
void call_stack_jump(struct call_stack *stack, uint64_t time_ns, struct landing to);

/* A jump that is known to lead to a caller, as a longjmp or an exception does. */
void call_stack_unwind(struct call_stack *stack, uint64_t time_ns, struct landing to);

/* The thread would have gone on at `expected`, and was sent elsewhere: into a signal handler or the
 * kernel, or back from one. */
void call_stack_divert(struct call_stack *stack, uint64_t time_ns, uint64_t expected,
                       struct landing to);
