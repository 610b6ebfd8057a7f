#include "source/calls/slow_watch.h"

#include "source/calls/packer.h"

/* The program may be preempted between ending a call and writing that down. */
#define END_PATIENCE_NS (500 * MILLISECOND)

static const struct call_control *control_of(const struct slow_watch *watch)
{
    return (const void *)(watch->ring->bytes + CALL_CONTROL_OFFSET(watch->ring->size));
}

static uint64_t to_ns(const struct slow_watch *watch, uint64_t ticks)
{
    return timebase_to_ns(watch->host->timebase, RING_CLOCK_COUNTER, ticks);
}

static bool is_timed(const struct slow_watch *watch, uint64_t trigger)
{
    const struct trigger_list *triggers = &watch->host->config->triggers;
    return trigger < triggers->count && triggers->items[trigger].type->subject == SUBJECT_CALL &&
           triggers_is_exact(watch->host->host->triggers, trigger);
}

static void start(struct slow_watch *watch, size_t trigger, uint64_t ticks)
{
    __auto_type state = &watch->triggers[trigger];
    if (span_is_open(&state->span) && state->start == ticks)
        return;
    span_cut(&state->span, state->vanished_ns ?: to_ns(watch, ticks));
    state->start = ticks;
    state->vanished_ns = 0;
    state->span = span_begin(watch->host->host->triggers, trigger, watch->ring->pid,
                             watch->ring->tid, to_ns(watch, ticks));
}

static void take_finished(struct slow_watch *watch, uint64_t now_ns)
{
    const struct call_control *control = control_of(watch);
    uint64_t count = atomic_load_explicit(&control->slow_count, memory_order_acquire);
    /* The oldest slot may be in the middle of being written again. */
    for (uint64_t left = MIN(count - watch->slow_count, CALL_SLOW_SLOTS - 1); left; left--) {
        struct slow_call call = control->slow[(count - left) % CALL_SLOW_SLOTS];
        if (!is_timed(watch, call.trigger) || call.end < call.start ||
            call.start <= watch->triggers[call.trigger].settled)
            continue;
        uint64_t end_ns = MIN(to_ns(watch, call.end), now_ns + SECOND);
        start(watch, call.trigger, call.start);
        span_end(&watch->triggers[call.trigger].span, end_ns);
        watch->triggers[call.trigger].settled = call.start;
    }
    watch->slow_count = count;
}

static void count_calls(struct slow_watch *watch, size_t trigger)
{
    uint64_t count = control_of(watch)->timed[trigger].count;
    uint64_t added = MIN(minus(count, watch->triggers[trigger].call_count), UINT32_MAX);
    if (!added)
        return;
    double longest_ns = (double)control_of(watch)->timed[trigger].longest /
                        timebase_ticks_per_ns(watch->host->timebase, RING_CLOCK_COUNTER);
    watch->triggers[trigger].call_count = count;
    triggers_count_calls(watch->host->host->triggers, trigger, added,
                         (uint64_t)MIN(longest_ns, (double)INT64_MAX));
}

/* An exception that untraced code has caught leaves the watch running. Any later event above the
 * call gives that away. */
static bool was_abandoned(const struct slow_watch *watch, const struct call_watch *call,
                          uint64_t head)
{
    const struct call_control *control = control_of(watch);
    struct signal_stack signal_stack = {control->signal_stack, control->signal_stack_size};
    uint64_t size = CALL_EVENTS_SIZE(watch->ring->size), start = call->start;
    uint64_t count = MIN(head - call->head, size / 2) / sizeof(struct call_event);
    uint32_t sp = call->sp;
    for (const struct call_event *events = (const void *)watch->ring->bytes; count; count--) {
        struct call_event event = events[(head / sizeof event - count) % (size / sizeof event)];
        if (call_kind_of(event.what) > CALL_UNWOUND || control->has_switched)
            return false;
        if (event.ticks > start && call_height(event.sp, sp) > 0 &&
            call_height(event.sp, sp) < LARGEST_STACK_STEP &&
            !is_on_signal_stack(signal_stack, event.sp))
            return true;
    }
    return false;
}

static bool check_open(struct slow_watch *watch, size_t trigger, uint64_t now_ns)
{
    __auto_type state = &watch->triggers[trigger];
    const struct call_watch *call = &control_of(watch)->watches[trigger];
    uint64_t head = watch->ring->header->head, ticks = call->start;
    if (state->span.has_fired && ticks != state->start) {
        state->vanished_ns = state->vanished_ns ?: now_ns;
        if (now_ns - state->vanished_ns >= END_PATIENCE_NS)
            span_cut(&state->span, state->vanished_ns);
        return false;
    }
    if (!ticks || ticks <= state->settled || state->span.has_fired)
        return false;
    if (minus(now_ns, to_ns(watch, ticks)) < watch->host->config->triggers.items[trigger].limit_ns)
        return minus(head, call->head) >= CALL_EVENTS_SIZE(watch->ring->size) / 8;
    bool is_abandoned = was_abandoned(watch, call, head);
    if (call->start != ticks)
        return false;
    if (is_abandoned) {
        state->settled = ticks;
        return false;
    }
    start(watch, trigger, ticks);
    span_extend(&state->span, now_ns, NULL);
    return true;
}

bool slow_watch_check(struct slow_watch *watch, uint64_t now_ns)
{
    bool is_at_risk = false, has_any = false;
    for (size_t i = 0; i < MAX_TRIGGERS; i++)
        has_any |= is_timed(watch, i);
    if (has_any)
        take_finished(watch, now_ns);
    for (size_t i = 0; i < MAX_TRIGGERS; i++) {
        if (!is_timed(watch, i))
            continue;
        count_calls(watch, i);
        is_at_risk |= check_open(watch, i, now_ns);
    }
    return is_at_risk;
}

void slow_watch_cut(struct slow_watch *watch, uint64_t time_ns)
{
    for (size_t i = 0; i < MAX_TRIGGERS; i++) {
        uint64_t ticks = is_timed(watch, i) ? control_of(watch)->watches[i].start : 0;
        if (ticks && to_ns(watch, ticks) > time_ns)
            continue;
        span_cut(&watch->triggers[i].span, time_ns);
        watch->triggers[i].settled = MAX(watch->triggers[i].settled, ticks);
    }
}
