/* Encodes one thread's ring events as blocks of the format in call_format.h.
 *
 * This is where stack pointers become nesting: an event ends every call at or below its own stack
 * pointer, so a longjmp or an exception needs no exit events. Set the fields up to
 * `min_duration_ns`, and leave the rest zero. */
#pragma once

#include "source/calls/call_format.h"
#include "source/calls/layout.h"
#include "source/inprocess/ring_reader.h"

/* A larger step between two events leads to another stack. On a thread that is known to have
 * several, much less does. */
#define LARGEST_STACK_STEP (16 << 20)
#define LARGEST_COROUTINE_FRAME (16 << 10)

struct open_call {
    uint32_t sp, function;
    uint64_t start_ns;
    uint32_t step_start, step_end; /* Its step, while that can be taken back; else both 0. */
    uint64_t before_ns;            /* The time of the step before that. */
};

/* Root first. */
NAMED_VEC(open_calls, struct open_call);

/* Where signal handlers run, if not on the thread's stack. It counts as lying below any other. */
struct signal_stack {
    uint32_t start, size;
};

static inline bool is_on_signal_stack(struct signal_stack stack, uint32_t sp)
{
    return sp - stack.start < stack.size;
}

struct packer {
    const struct ring_host *host;
    const struct ring_view *ring;
    uint64_t min_duration_ns;

    struct signal_stack signal_stack; /* For the owner to keep up to date. */
    uint64_t refused, too_deep;       /* Events lost, for the owner to report and reset. */
    uint64_t packed_bytes;            /* So far. */

    struct open_calls calls;
    struct map parked;   /* The calls of other stacks, by the stack pointer at which they resume. */
    size_t parked_calls; /* In all of those. */
    VEC(uint32_t) resumers; /* Keys of those that may resume without an event that says so. */
    uint32_t last_sp;

    struct tick_line line;
    struct buffer block;
    uint64_t block_number, block_start_ns, block_events, time_ns;
    bool is_in_gap;
};

void packer_free(struct packer *packer);

/* Stops at CALL_PAUSE, and returns how many it took before that. */
size_t packer_add(struct packer *packer, const struct call_event *events, size_t count);

/* Cuts all open calls short, and begins a gap. With CUT_NO_GAP, nothing is missing: the thread has
 * ended or changed stacks. */
void packer_cut(struct packer *packer, uint64_t time_ns, enum call_cut why);

/* Replaces the open calls with these, which began at some time before `time_ns`. */
void packer_assume(struct packer *packer, uint64_t time_ns, const struct open_calls *calls);

/* Stores the block. One with no steps still says which calls are open until `end_ns`. */
void packer_hand_over(struct packer *packer, uint64_t end_ns, bool is_last);
