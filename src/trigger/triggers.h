/* Decides when triggers fire. Sources only report spans: that a call, a zone or a frame has begun,
 * is still open, or has ended. A span that is known to have lasted its trigger's limit fires once,
 * with an EVENT_TRIGGER, and gets an EVENT_TRIGGER_END when it is over.
 *
 * This reads no clock and makes no system call. It is for the recorder's main thread. A trigger is
 * named by its index in the list. */
#pragma once

#include "event/notes.h"
#include "trigger/details.h"
#include "trigger/spec.h"

struct triggers;

/* --- For the recorder. --- */

/* The list must outlive it. */
struct triggers *triggers_new(const struct trigger_list *list, struct sink sink,
                              struct note_sink notes);

/* For each trigger that did not fire, sends a note that says what it saw. Accepts NULL. */
void triggers_free(struct triggers *triggers);

/* The recording begins. What threads did earlier does not count toward their spans. */
void triggers_start(struct triggers *triggers, uint64_t time_ns);

/* Takes each thread's events, and is told when it has had all of them up to a time. */
void triggers_observe(struct triggers *triggers, const struct event *event);
void triggers_tick(struct triggers *triggers, uint64_t now_ns);

/* How a trigger stands so far. */
struct trigger_status {
    uint64_t seen_count, fired_count;
    uint64_t limit_ns; /* 0 while a percentile is warming up, and for SUBJECT_ENTRY. */
    struct usual usual;
};

struct trigger_status triggers_status(const struct triggers *triggers, size_t trigger);

/* Whether a trigger that has not fired could not be armed. The recording has then failed. */
bool triggers_have_failed(const struct triggers *triggers);

/* Whether any function or probe that a trigger names has yet to be found. */
bool triggers_await_code(const struct triggers *triggers);

/* --- For sources. --- */

/* Whether the event has a stack, and that is its own thread's and not a waker's. */
static inline bool event_has_own_stack(const struct event *event)
{
    return event->raw_stack && (event->type == EVENT_SAMPLE || event->type == EVENT_STATE ||
                                event->type == EVENT_WAIT_STACK);
}

/* The limit as it stands. It is UINT64_MAX while a percentile is warming up. */
uint64_t triggers_limit_ns(const struct triggers *triggers, size_t trigger);

/* What the trigger names is in the target; or it is there, and could not be armed. */
void triggers_set_found(struct triggers *triggers, size_t trigger);
bool triggers_was_found(const struct triggers *triggers, size_t trigger);
void triggers_set_failed(struct triggers *triggers, size_t trigger);

/* The furthest state of the spans that are open in a thread, or may still be. */
enum span_state { SPAN_NONE, SPAN_OPEN, SPAN_FIRED };
enum span_state triggers_span_state(const struct triggers *triggers, pid_t tid);

#define DEBUG_REGISTERS 4

/* How many of a thread's hardware breakpoints the triggers may need at once. Other uses must leave
 * that many free. Each source that sets breakpoints reports the changes in its own need. */
unsigned triggers_breakpoints(const struct triggers *triggers);
void triggers_claim_breakpoints(struct triggers *triggers, int change);

/* Some of its spans are going unseen. */
void triggers_set_partial(struct triggers *triggers, size_t trigger);

/* Sets what the note of a trigger that saw no span goes on to say. The text must be a literal. */
void triggers_set_hint(struct triggers *triggers, size_t trigger, const char *hint);

/* Without a reader, spans get no strings as labels, and no titles. */
void triggers_set_reader(struct triggers *triggers, struct target_reader reader);

/* For one source that needs what triggers_observe() and triggers_tick() get. */
struct trigger_listener {
    void (*observe)(void *context, const struct event *event);
    void (*tick)(void *context, uint64_t now_ns);
    void (*doubt_waits)(void *context, pid_t tid, struct range stretch);
    void *context;
};

void triggers_set_listener(struct triggers *triggers, struct trigger_listener listener);

/* The thread's states in this stretch will show one or two waits where it had several. Comes before
 * those states. */
void triggers_doubt_waits(struct triggers *triggers, pid_t tid, struct range stretch);

/* Says that a source times this trigger's calls itself, and reports only those that pass the limit.
 * The sampler's estimates of the same calls are then ignored, as they are after span_begin(). This
 * does nothing for a percentile, which needs every call. The source gives the number of calls since
 * it last did so, and the longest, to triggers_count_calls(). */
void triggers_set_exact(struct triggers *triggers, size_t trigger);
void triggers_count_calls(struct triggers *triggers, size_t trigger, uint64_t count,
                          uint64_t longest_ns);
bool triggers_is_exact(const struct triggers *triggers, size_t trigger);

/* Calls cannot be timed from samples to less than the time between two of them. */
void triggers_set_sampling_period(struct triggers *triggers, uint64_t period_ns);
uint64_t triggers_sampling_period_ns(const struct triggers *triggers);
bool triggers_is_too_short_to_sample(const struct triggers *triggers, size_t trigger);

/* Whether the sampler's spans can fire it. Once this is false, it stays so. */
bool triggers_takes_samples(const struct triggers *triggers, size_t trigger);

/* The source that reports a span keeps it. All zeros is a span that is not open, which the
 * functions below ignore. */
struct span {
    struct triggers *triggers;
    size_t trigger;
    pid_t pid, tid; /* The source may change the thread until the span has fired. */
    uint64_t start_ns;

    /* Since when it has surely been one span. A sampler that may have missed an end and a new begin
     * moves this on. Only the time from here counts toward the limit. */
    uint64_t sure_ns;
    bool is_sampled, has_fired;

    /* Its beginning was seen, so its length counts toward what is usual. Or it began before it
     * could be seen, so it is longer than it seems. The source may change either. */
    bool is_whole, is_open_at_start;

    uint64_t goroutine; /* As in struct event_trigger. The source sets it before the span fires. */

    uint64_t resolution_ns; /* If it is timed from samples alone: about how far off each end is. */
    bool may_be_several;    /* A sampler cannot rule out that it is several calls in a row. */

    /* The rest is not for sources. */
    pid_t first_tid;
    uint64_t open_ns;       /* It is known to have been open until then. */
    uint64_t held_until_ns; /* It is part of start-up, unless it lasts until then. */
    uint64_t limit_ns;      /* The limit that it has passed, or 0. */
    struct span_details *details;
};

struct span span_begin(struct triggers *triggers, size_t trigger, pid_t pid, pid_t tid,
                       uint64_t start_ns);

/* For one whose beginning was missed, and came no later than that. It is not counted. */
struct span span_begin_unseen(struct triggers *triggers, size_t trigger, pid_t pid, pid_t tid,
                              uint64_t start_ns);

/* For a sampler, which is sure of the span from `sure_ns` and estimates its start. */
struct span span_begin_sampled(struct triggers *triggers, size_t trigger, pid_t pid, pid_t tid,
                               uint64_t start_ns, uint64_t sure_ns);

static inline bool span_is_open(const struct span *span)
{
    return span->triggers;
}

/* Keeps a copy of the label with the span, for if it fires. */
void span_add_label(struct span *span, struct span_label label);

/* It was still open at that time. `stack`, which may be NULL, has the span's function as its leaf.
 */
void span_extend(struct span *span, uint64_t time_ns, const struct raw_stack *stack);

/* It ended at exactly that time, even if it was taken to be open for a moment more. */
void span_end(struct span *span, uint64_t time_ns);

/* It is over, but is not known to have lasted until that time, so this does not fire it. */
void span_cut(struct span *span, uint64_t time_ns);

/* The same, if it may have gone on unseen until `latest_ns`. If that is much later, its length is
 * marked as a lower bound. */
void span_cut_between(struct span *span, uint64_t time_ns, uint64_t latest_ns);

/* It has turned out to be no span, so it is not counted, unless it has fired. */
void span_drop(struct span *span, uint64_t time_ns);

/* For SUBJECT_ENTRY: fires the span at once, with the function's arguments, and ends it. */
void span_hit(struct span *span, const struct raw_stack *stack, struct args args);

/* --- For the types of SUBJECT_THREAD. --- */

/* Each acts on the event's thread at the event's time. A thread has at most one open span for each
 * trigger, so a second begin does nothing. The span ends by itself if the thread does. */
void thread_span_begin(struct thread_spans *spans, const struct event *event);
void thread_span_end(struct thread_spans *spans, const struct event *event);
