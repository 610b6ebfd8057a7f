#include "source/perf/decode/lbr_stacks.h"

#include "event/event.h"

#define THREAD_SLOTS 1021

static struct lbr_call call_at(struct cursor branches, uint64_t index)
{
    cursor_take(&branches, index * PERF_BRANCH_ENTRY_SIZE);
    uint64_t from = cursor_u64(&branches);
    return (struct lbr_call){from, cursor_u64(&branches)};
}

/* How many of the last sample's calls lie below the oldest of this one's. */
static size_t calls_below(const struct lbr_stack *last, const struct perf_sample *sample,
                          uint64_t count, uint64_t depth)
{
    if (!count || count > depth || sample->branch_index >= depth || last->top_slot >= depth)
        return 0;
    uint64_t oldest_slot = (sample->branch_index + depth - (count - 1)) % depth;
    uint64_t from_top = (last->top_slot + depth - oldest_slot) % depth;
    if (from_top >= last->seen_count)
        return 0;
    size_t below = last->calls.count - 1 - from_top;
    struct lbr_call then = last->calls.items[below], now = call_at(sample->branches, count - 1);
    return then.from == now.from && then.to == now.to && below + count < MAX_STACK_DEPTH ? below
                                                                                         : 0;
}

const struct lbr_stack *lbr_stacks_add(struct lbr_stacks *stacks, const struct perf_record *record,
                                       const struct perf_event_attr *attr, uint32_t depth)
{
    const struct perf_sample *sample = &record->sample;
    uint64_t count = MIN(sample->branches.left / PERF_BRANCH_ENTRY_SIZE, MAX_BRANCHES);
    /* The kernel gives -1 where it does not know the slot. */
    bool has_slot = attr->branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX &&
                    sample->branch_index < MAX_BRANCHES;
    stacks->slots_move |= has_slot && sample->branch_index;
    if (has_slot)
        stacks->least_depth = MAX(stacks->least_depth, MAX(count, sample->branch_index + 1));

    struct lbr_stack *stack = vec_at(&stacks->threads, (uint32_t)record->tid % THREAD_SLOTS);
    stack->calls.count = has_slot && stacks->slots_move && stack->tid == record->tid
                             ? calls_below(stack, sample, count, depth ?: stacks->least_depth)
                             : 0;
    for (uint64_t i = count; i--;)
        vec_push(&stack->calls, call_at(sample->branches, i));
    stack->tid = record->tid;
    stack->seen_count = has_slot ? count : 0;
    stack->top_slot = sample->branch_index;
    return stack;
}

void lbr_stacks_free(struct lbr_stacks *stacks)
{
    vec_each (stack, &stacks->threads)
        vec_free(&stack->calls);
    vec_free(&stacks->threads);
}
