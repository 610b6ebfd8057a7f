/* Decides when triggers fire. Sources only report spans: that a call, a zone or a frame has begun,
 * is still open, or has ended. A span that is known to have lasted its trigger's limit fires once,
 * with an EVENT_TRIGGER, and gets an EVENT_TRIGGER_END when it is over.
 *
 * This reads no clock and makes no system call. It is for the recorder's main thread. A trigger is
 * named by its index in the list. */
#pragma once

#include "event/notes.h"
#include "trigger/spec.h"

struct triggers;

/* --- For the recorder. --- */

/* The list must outlive it. */
struct triggers *triggers_new(const struct trigger_list *list, struct sink sink,
                              struct note_sink notes);

/* Sends a note for each trigger that never had anything to time. Accepts NULL. */
void triggers_free(struct triggers *triggers);

/* The recording begins. What threads did earlier does not count toward their spans. */
void triggers_start(struct triggers *triggers, uint64_t time_ns);

/* Takes each thread's events, and is told when it has had all of them up to a time. */
void triggers_observe(struct triggers *triggers, const struct event *event);
void triggers_tick(struct triggers *triggers, uint64_t now_ns);

/* --- For sources. --- */

/* Says that a source sees each begin and end of this trigger's spans, so that the sampler's
 * estimates of the same spans are ignored. span_begin() implies it. */
void triggers_set_exact(struct triggers *triggers, size_t trigger);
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
};

struct span span_begin(struct triggers *triggers, size_t trigger, pid_t pid, pid_t tid,
                       uint64_t start_ns);

/* For a sampler, which is sure of the span from `sure_ns` and estimates its start. */
struct span span_begin_sampled(struct triggers *triggers, size_t trigger, pid_t pid, pid_t tid,
                               uint64_t start_ns, uint64_t sure_ns);

static inline bool span_is_open(const struct span *span)
{
    return span->triggers;
}

/* It was still open at that time. `stack`, which may be NULL, has the span's function as its leaf.
 */
void span_extend(struct span *span, uint64_t time_ns, const struct raw_stack *stack);

/* It ended at exactly that time. */
void span_end(struct span *span, uint64_t time_ns);

/* It is over, but is not known to have lasted until that time, so this does not fire it. */
void span_cut(struct span *span, uint64_t time_ns);

/* For SUBJECT_ENTRY: fires the span at once, with the function's arguments, and ends it. */
void span_hit(struct span *span, const struct raw_stack *stack, struct args args);

/* --- For the types of SUBJECT_THREAD. --- */

/* Each acts on the event's thread at the event's time. A thread has at most one open span for each
 * trigger, so a second begin does nothing. The span ends by itself if the thread does. */
void thread_span_begin(struct thread_spans *spans, const struct event *event);
void thread_span_end(struct thread_spans *spans, const struct event *event);
