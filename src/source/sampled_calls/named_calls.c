#include "source/sampled_calls/call.h"

#include "base/units.h"
#include "code/runtimes/places.h"

/* An interpreter reads files as it starts. A thread that waits for work idles for longer than this.
 */
#define LEAST_IDLE_NS (100 * MILLISECOND)

/* Other users of debug registers give way within a few ticks. */
#define MOST_REFUSALS 5

enum frame_match named_function_at(const struct sampled_calls *calls, size_t trigger,
                                   const struct event *event, uint32_t at)
{
    return named_frame_match(event->raw_stack, at, event->time_ns, name_of(calls, trigger),
                             &calls->functions->queries[trigger]);
}

static bool is_inlined_at(const struct raw_stack *stack, uint32_t at)
{
    const struct frame *frame = &stack->frames[at];
    return frame->module->is_view ||
           (frame->address & PLACE_BIT && frame->module->runtime &&
            runtime_place_at(frame->module->runtime, frame->address).is_inlined);
}

/* The CFA of a frame that lasts no longer than this call, or 0. An inlined call has no frame, and
 * nothing is written when it begins. But one call that it makes lies within one call of it. */
static uint64_t cfa_to_watch(const struct raw_stack *stack, uint32_t at)
{
    uint64_t own = stack->frames[at].cfa;
    if (!is_inlined_at(stack, at))
        return own;
    while (at && stack->frames[at].cfa == own)
        at--;
    return stack->frames[at].cfa < own ? stack->frames[at].cfa : 0;
}

/* A function is inlined because it is short or is called often, so for that nothing but proof will
 * do. The same goes for any function, where a watch could have given proof. */
static enum reason find_named_reason(const struct sampled_calls *calls, const struct call *call,
                                     const struct habit *habit, const struct raw_stack *stack,
                                     uint32_t at)
{
    if (calls->functions->has_breakpoints)
        return call->cfa && at + 1 < stack->depth ? WATCHED : NO_REASON;
    return !call->is_inlined && habit->idle_ns >= LEAST_IDLE_NS && habit->root == hash_root(stack)
               ? LIKELY
               : NO_REASON;
}

/* One inlined call that makes several calls is followed as several, so none of those may fire. */
static void note_inlined_run(const struct sampled_calls *calls, const struct call *call,
                             struct habit *habit)
{
    if (!call->is_inlined || !call->follows_another || !habit->inlined_since_ns)
        habit->inlined_since_ns = call->is_inlined ? call->first_ns : 0;
    else if (minus(call->first_ns, habit->inlined_since_ns) >= limit_ns(calls, call->trigger))
        call_note_unsure(calls, call);
}

static void note_named(struct sampled_calls *calls, size_t trigger)
{
    struct trigger_functions *functions = calls->functions;
    if (calls->was_named[trigger])
        return;
    calls->was_named[trigger] = functions->was_found[trigger] = true;
    trigger_functions_publish(functions);
    triggers_set_partial(calls->host->triggers, trigger);
    const struct trigger_spec *spec = &functions->list->items[trigger];
    if (functions->is_sought_in_stacks[trigger] && !spec->percentile &&
        spec->type->subject != SUBJECT_ENTRY)
        return;
    source_note(calls->host,
                "%s has no address to break at, so its calls are found in samples, %s apart%s",
                spec->name, format_duration(calls->period_ns).text,
                spec->percentile ? "; those give no percentile, so give it a time as its limit"
                : spec->type->subject == SUBJECT_ENTRY ? ", and shorter ones may be missed"
                                                       : "");
}

void named_call_begin(struct sampled_calls *calls, struct call *call, struct habit *habit,
                      const struct raw_stack *stack, uint32_t at)
{
    note_named(calls, call->trigger);
    call->is_inlined = is_inlined_at(stack, at);
    call->cfa = cfa_to_watch(stack, at);
    call->reason = find_named_reason(calls, call, habit, stack, at);
    note_inlined_run(calls, call, habit);
    call->follows_another |= habit->may_be_hidden;
}

/* The caller's address is no guide, since it changes when the caller is compiled. */
int named_call_follow(const struct sampled_calls *calls, struct call *call,
                      const struct seen_stack *seen)
{
    const struct raw_stack *stack = seen->event->raw_stack;
    bool may_be_hidden = !stack->complete;
    if (frame_watch_end_ns(&call->watch) <= seen->since_ns)
        return CALL_HAS_ENDED;
    for (uint32_t at = stack->depth; at--;) {
        enum frame_match match = named_function_at(calls, call->trigger, seen->event, at);
        may_be_hidden |= match == FRAME_IS_UNKNOWN;
        if (match != FRAME_IS_IT)
            continue;
        if (cfa_to_watch(stack, at) != call->cfa)
            return !stack->complete && call->reason == WATCHED ? CALL_IS_HIDDEN : CALL_HAS_ENDED;
        return slept_between_calls(call, seen) ? CALL_HAS_ENDED : (int)at;
    }
    return may_be_hidden && (call->reason == WATCHED || seen->copy) ? CALL_IS_HIDDEN
                                                                    : CALL_HAS_ENDED;
}

void named_call_watch(struct sampled_calls *calls, struct call *call, struct habit *habit,
                      uint64_t now_ns)
{
    if (call->reason != WATCHED || call->watch.since_ns ||
        !frame_watch_is_due(call->last_ns - call->first_ns, minus(now_ns, habit->watched_ns),
                            calls->period_ns, limit_ns(calls, call->trigger)))
        return;
    if (!calls->has_claimed_watch)
        triggers_claim_breakpoints(calls->host->triggers, 1);
    calls->has_claimed_watch = true;
    if (calls->watch_count < MOST_FRAME_WATCHES &&
        frame_watch_set(&call->watch, call->tid, call->cfa, calls->tasks->clock)) {
        calls->watch_count++;
        habit->watched_ns = now_ns;
    } else if (++call->refusals == MOST_REFUSALS) {
        call->reason = NO_REASON;
        if (!call->is_waiting)
            span_cut(&call->span, call->last_ns);
    }
}
