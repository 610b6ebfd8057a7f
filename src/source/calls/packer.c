#include "source/calls/packer.h"

#define BLOCK_SIZE (256 * KIB)
#define LONGEST_STEP 16

/* Calls this deep are followed, though only the first MAX_STACK_DEPTH get steps. */
#define MAX_OPEN_CALLS (1 << 20)
#define MAX_PARKED_CALLS (1 << 18)
#define MAX_RESUMERS 64

static inline int64_t call_distance(uint32_t sp, uint32_t other)
{
    return llabs(call_height(sp, other));
}

static void free_parked(struct open_calls *calls)
{
    vec_free(calls);
    free(calls);
}

void packer_free(struct packer *packer)
{
    map_each (entry, &packer->parked)
        free_parked(entry->pointer);
    map_free(&packer->parked);
    vec_free(&packer->resumers);
    vec_free(&packer->calls);
    vec_free(&packer->block);
}

static void begin_block(struct packer *packer, uint64_t time_ns)
{
    /* A window may lose the block before, and then this one must cover the time since. */
    if (!packer->time_ns || packer->host->config->is_streamed)
        packer->time_ns = MAX(packer->time_ns, time_ns);
    packer->block_start_ns = packer->time_ns;
    struct buffer part = {0};
    buffer_varint(&part, (uint32_t)packer->ring->pid);
    buffer_varint(&part, (uint32_t)packer->ring->tid);
    buffer_varint(&part, packer->block_number++);
    buffer_sized(&packer->block, part.items, part.count);
    part.count = 0;
    for (size_t i = 0; i < MIN(packer->calls.count, MAX_STACK_DEPTH); i++) {
        buffer_varint(&part, packer->calls.items[i].function);
        packer->calls.items[i].step_end = 0;
    }
    buffer_sized(&packer->block, part.items, part.count);
    vec_free(&part);
}

void packer_hand_over(struct packer *packer, uint64_t end_ns, bool is_last)
{
    const struct source_host *host = packer->host->host;
    if (!packer->block.count)
        begin_block(packer, end_ns);
    struct raw_block block = {.format = CALL_FORMAT,
                              .stream = packer->ring->serial,
                              .span = {packer->block_start_ns, MAX(end_ns, packer->time_ns)},
                              .is_last = is_last,
                              .bytes = packer->block.items,
                              .size = packer->block.count};
    if (!host->keep_block(host->context, &block))
        packer->refused += packer->block_events;
    packer->packed_bytes += packer->block.count;
    packer->block.count = 0;
    packer->block_events = 0;
}

/* The block must have begun. */
static inline void put_step(struct packer *packer, uint64_t time_ns, enum call_step step,
                            uint32_t operand)
{
    struct buffer *block = &packer->block;
    uint64_t passed_ns = minus(time_ns, packer->time_ns);
    vec_reserve(block, block->count + LONGEST_STEP);
    uint8_t *out = varint_put(block->items + block->count, passed_ns << STEP_BITS | step);
    if (step != STEP_END)
        out = varint_put(out, operand);
    block->count = (size_t)(out - block->items);
    packer->time_ns += passed_ns;
}

static inline void push(struct packer *packer, uint64_t time_ns, enum call_step step, uint32_t sp,
                        uint32_t function)
{
    if (packer->calls.count >= MAX_STACK_DEPTH) {
        packer->too_deep += step == STEP_CALL;
        if (packer->calls.count < MAX_OPEN_CALLS)
            vec_push(&packer->calls, (struct open_call){.sp = sp, .function = function});
        return;
    }
    vec_reserve(&packer->calls, packer->calls.count + 1);
    struct open_call *call = &packer->calls.items[packer->calls.count++];
    *call = (struct open_call){sp, function,       time_ns, (uint32_t)packer->block.count,
                               0,  packer->time_ns};
    put_step(packer, time_ns, step, function);
    call->step_end = step == STEP_CALL ? (uint32_t)packer->block.count : 0;
}

/* The program drops most short calls itself, but not those that have no exit. */
static inline void pop(struct packer *packer, uint64_t time_ns)
{
    const struct open_call *call = &packer->calls.items[--packer->calls.count];
    if (packer->calls.count >= MAX_STACK_DEPTH)
        return;
    if (minus(time_ns, call->start_ns) < packer->min_duration_ns &&
        call->step_end == packer->block.count) {
        packer->block.count = call->step_start;
        packer->time_ns = call->before_ns;
    } else {
        put_step(packer, time_ns, STEP_END, 0);
    }
}

static inline void leave(struct packer *packer, uint64_t time_ns, uint32_t sp)
{
    bool is_in_handler = is_on_signal_stack(packer->signal_stack, sp);
    while (packer->calls.count) {
        uint32_t top = vec_last(&packer->calls)->sp;
        bool top_is_in_handler = is_on_signal_stack(packer->signal_stack, top);
        if (top_is_in_handler == is_in_handler ? call_height(top, sp) > 0 : is_in_handler)
            return;
        pop(packer, time_ns);
    }
}

void packer_cut(struct packer *packer, uint64_t time_ns, enum call_cut why)
{
    if (why != CUT_NO_GAP && packer->is_in_gap)
        return;
    if (!packer->block.count)
        begin_block(packer, time_ns);
    put_step(packer, time_ns, STEP_CUT, why);
    packer->calls.count = 0;
    packer->is_in_gap = why != CUT_NO_GAP;
}

void packer_assume(struct packer *packer, uint64_t time_ns, const struct open_calls *calls)
{
    packer_cut(packer, time_ns, CUT_NO_GAP);
    vec_each (call, calls) {
        push(packer, time_ns, STEP_ASSUME, call->sp, call->function);
        if (!is_on_signal_stack(packer->signal_stack, call->sp))
            packer->last_sp = call->sp;
    }
}

static struct open_calls *unpark(struct packer *packer, uint32_t sp)
{
    struct open_calls *calls = map_pointer(&packer->parked, sp);
    if (calls) {
        map_remove(&packer->parked, sp);
        packer->parked_calls -= calls->count + 1;
    }
    return calls;
}

static void park(struct packer *packer, uint64_t time_ns, uint32_t sp)
{
    struct open_calls *calls = unpark(packer, sp);
    if (calls)
        free_parked(calls);
    if (packer->parked_calls + packer->calls.count < MAX_PARKED_CALLS) {
        calls = must_calloc(1, sizeof *calls);
        vec_each (call, &packer->calls)
            vec_push(calls, *call);
        map_set_pointer(&packer->parked, sp, calls);
        packer->parked_calls += calls->count + 1;
    }
    if (packer->resumers.count == MAX_RESUMERS)
        vec_remove(&packer->resumers, 0, 1);
    vec_push(&packer->resumers, sp);
    packer_cut(packer, time_ns, CUT_NO_GAP);
}

static void resume(struct packer *packer, uint64_t time_ns, uint32_t sp)
{
    struct open_calls *calls = unpark(packer, sp);
    if (!calls && call_distance(sp, packer->last_sp) > LARGEST_STACK_STEP)
        packer_cut(packer, time_ns, CUT_NO_GAP);
    packer->last_sp = sp;
    if (!calls) {
        leave(packer, time_ns, sp - 8);
        return;
    }
    packer_assume(packer, time_ns, calls);
    free_parked(calls);
}

/* The parked stack that an event lies in, or is nearest to, if that is nearer than `nearest`. */
static const uint32_t *find_parked(const struct packer *packer, uint32_t sp, int64_t nearest)
{
    const uint32_t *found = NULL;
    vec_each (key, &packer->resumers) {
        const struct open_calls *calls = map_pointer(&packer->parked, *key);
        if (!calls)
            continue;
        bool is_within =
            calls->count && call_height(sp, *key) >= 0 && call_height(sp, calls->items[0].sp) <= 0;
        int64_t distance = is_within ? 0 : call_distance(sp, *key);
        if (distance < nearest) {
            nearest = distance;
            found = key;
        }
    }
    return found;
}

/* Nothing tells of a coroutine's return to its uc_link, of a library's own way to switch stacks, or
 * of the child that posix_spawn() starts on a new one. */
static void notice_switch(struct packer *packer, uint64_t time_ns, uint32_t sp)
{
    int64_t distance = call_distance(sp, packer->last_sp);
    bool is_far = distance > LARGEST_STACK_STEP;
    if (is_far && packer->calls.count)
        park(packer, time_ns, packer->last_sp);
    const uint32_t *key = find_parked(packer, sp, is_far ? LARGEST_COROUTINE_FRAME : distance);
    if (key)
        resume(packer, time_ns, *key);
}

size_t packer_add(struct packer *packer, const struct call_event *events, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct call_event *event = &events[i];
        enum call_event_kind kind = call_kind_of(event->what);
        if (kind == CALL_PAUSE)
            return i;
        if (!kind)
            continue;
        uint64_t time_ns = timebase_follow(packer->host->timebase, RING_CLOCK_COUNTER,
                                           &packer->line, event->ticks);
        if (!packer->block.count)
            begin_block(packer, time_ns);
        packer->block_events++;
        if (kind <= CALL_SUSPEND && !is_on_signal_stack(packer->signal_stack, event->sp)) {
            if (call_distance(event->sp, packer->last_sp) > LARGEST_STACK_STEP ||
                (!packer->calls.count && packer->resumers.count))
                notice_switch(packer, time_ns, event->sp);
            packer->last_sp = event->sp;
        }
        if (kind <= CALL_SUSPEND)
            leave(packer, time_ns, event->sp - (kind == CALL_SUSPEND ? 8 : 0));
        if (kind == CALL_ENTER)
            push(packer, time_ns, STEP_CALL, event->sp, call_function_of(event->what));
        else if (kind == CALL_SUSPEND)
            park(packer, time_ns, event->sp);
        else if (kind == CALL_RESUME)
            resume(packer, time_ns, event->sp);
        else if (kind == CALL_FINISH && packer->calls.count)
            packer_cut(packer, time_ns, CUT_NO_GAP);
        /* Not just after an entry, which may yet turn out too short. */
        if (packer->block.count >= (kind == CALL_ENTER ? 2 : 1) * BLOCK_SIZE)
            packer_hand_over(packer, 0, false);
    }
    return count;
}
