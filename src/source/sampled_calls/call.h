/* What the files of this folder share. */
#pragma once

#include "source/sampled_calls/frame_watch.h"
#include "source/sampled_calls/habit.h"
#include "source/sampled_calls/inner_calls.h"
#include "source/sampled_calls/named_frames.h"
#include "source/sampled_calls/sampled_calls.h"

/* Why stacks that agree are taken for one call. */
enum reason { NO_REASON, LIKELY, CERTAIN, WATCHED };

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
    bool may_be_older;             /* The wait may have begun before `since_ns`. */
};

static inline uint64_t limit_ns(const struct sampled_calls *calls, size_t trigger)
{
    return triggers_limit_ns(calls->host->triggers, trigger);
}

static inline const char *name_of(const struct sampled_calls *calls, size_t trigger)
{
    return calls->functions->list->items[trigger].name;
}

/* A sleep most likely parts two calls, unless this function is known to sleep. */
static inline bool slept_between_calls(const struct call *call, const struct seen_stack *seen)
{
    return call->reason != WATCHED && call->unseen_sleep_ns && seen->copy && !call->sleeps_inside &&
           !call->span.has_fired;
}

/* A call's samples show it past its limit, and yet it has not fired. */
void call_note_unsure(const struct sampled_calls *calls, const struct call *call);

/* Following a call into a later stack gives the index of its frame there, or one of these. */
enum { CALL_HAS_ENDED = -1, CALL_IS_HIDDEN = -2 };

/* --- native_calls.c: functions with symbols, whose calls are told apart by registers. --- */

/* The trigger's function, if frame `at` is of it. */
const struct function *native_function_at(struct sampled_calls *calls, size_t trigger,
                                          const struct raw_stack *stack, uint32_t at);
void native_functions_free(struct sampled_calls *calls);

void native_call_begin(struct sampled_calls *calls, struct call *call, const struct habit *habit,
                       const struct seen_stack *seen, uint32_t at);
int native_call_follow(struct sampled_calls *calls, struct call *call,
                       const struct seen_stack *seen);

/* --- named_calls.c: functions that a runtime names, whose calls are told apart by a watch. --- */

enum frame_match named_function_at(const struct sampled_calls *calls, size_t trigger,
                                   const struct event *event, uint32_t at);

void named_call_begin(struct sampled_calls *calls, struct call *call, struct habit *habit,
                      const struct raw_stack *stack, uint32_t at);
int named_call_follow(const struct sampled_calls *calls, struct call *call,
                      const struct seen_stack *seen);

/* Sets its watch, once that is due. */
void named_call_watch(struct sampled_calls *calls, struct call *call, struct habit *habit,
                      uint64_t now_ns);
