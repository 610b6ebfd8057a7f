/* Reports the calls of --on-slow's functions as spans, without a breakpoint on every return. That
 * halves the cost of a call.
 *
 * A breakpoint reports each entry, with its stack pointer and return address. Samples and the
 * stacks of waits then show whether that frame is still on the stack, and another entry at the same
 * depth shows that it is not.
 *
 * A call that has lasted half the limit gets a breakpoint on its return address. That times its end
 * exactly, and covers stretches with no stacks: preemption and, without root, time in the kernel.
 * But the call may have returned before that breakpoint was set, and an indirect call site serves
 * other functions too. If the stack cannot rule that out, the breakpoint is not trusted for this
 * call. It becomes persistent, and times the next calls from that site.
 *
 * Calls that are shorter than a sampling period would have no known length. So while the owner
 * allows it, threads also get persistent breakpoints at their latest call sites.
 *
 * While the entry breakpoint is backed off, calls are found in stacks, and frame_watch.h tells one
 * long call from many short ones.
 */
#pragma once

#include "source/perf/breakpoints/breakpoints.h"

struct call_spans {
    struct breakpoints *breakpoints;

    struct map threads; /* By trigger and tid. */
    size_t return_breakpoints, watch_count;
    bool has_claimed_watch;
    uint32_t
        return_hits[MAX_TRIGGERS];    /* The owner charges these to the budget, and resets them. */
    bool times_returns[MAX_TRIGGERS]; /* For the owner to set. */
};

void call_spans_free(struct call_spans *calls);

struct call_entry {
    uint64_t cfa, return_address;
};

/* Returns the call's span, or NULL if it is nested too deeply to be followed. */
struct span *call_spans_enter(struct call_spans *calls, const struct task *task, struct site *site,
                              struct call_entry entry, uint64_t time_ns);

/* For a breakpoint that was hit anywhere but at an entry. */
void call_spans_return(struct call_spans *calls, const struct task *task, uint64_t pc, uint64_t sp,
                       uint64_t time_ns);

/* Whether the thread has a return breakpoint at the frame's address. */
bool call_spans_watch_return(const struct call_spans *calls, const struct task *task,
                             const struct frame *frame);

/* Takes every event that the tasks send. */
void call_spans_observe(struct call_spans *calls, const struct event *event);

/* Extends the spans of blocked calls, and sets return breakpoints. For each trigger, `unsure_ns`
 * gets the age of the oldest call that only the entry breakpoint can tell from many short ones. */
void call_spans_tick(struct call_spans *calls, uint64_t now_ns, uint64_t unsure_ns[MAX_TRIGGERS]);
