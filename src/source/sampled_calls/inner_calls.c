#include "source/sampled_calls/inner_calls.h"

#include "source/sampled_calls/caller_regs.h"

bool inner_calls_advance(struct inner_calls *calls, struct loops *loops,
                         const struct raw_stack *stack, uint32_t at, regs_at_call recover,
                         void *context)
{
    uint32_t shared = calls->count; /* How many of the items may be under way still. */
    for (calls->count = 0; calls->count < MOST_INNER_CALLS; calls->count++, at--) {
        const struct frame *frame = &stack->frames[at];
        struct inner_call *item = &calls->items[calls->count];
        bool is_comparable = calls->count < shared && item->module == frame->module;
        if (is_comparable && frame->address >= item->function_start &&
            frame->address < item->address)
            return false;
        if (!at || !loops_at(loops, frame).has_no_loop)
            break;
        struct regs regs = recover(context, at - 1);
        if (!is_comparable || frame->address != item->address) {
            shared = 0;
            *item = (struct inner_call){frame->module, frame_function(frame)->start, frame->address,
                                        regs};
        } else if (caller_regs_merge(&item->regs, &regs)) {
            return false;
        }
    }
    return true;
}
