#include "calls/instrumented.h"

#include "calls/next.h"
#include "calls/plans.h"
#include "calls/writer.h"

/* This much is in the storage of every thread, and so on its stack. */
#define MAX_DEPTH 64
#define CALL_SPACING 16

void __cyg_profile_func_enter(void *start, void *caller);
void __cyg_profile_func_exit(void *start, void *caller);

static typeof(__cyg_profile_func_enter) *next_enter, *next_exit;

/* Inlined functions call the hooks too, and a function's stack pointer need not be the same at its
 * two ends. So each call is given a place: its stack pointer at entry, but below its caller's
 * place. Only the innermost calls are remembered. */
struct frame {
    uint32_t function, sp, place;
};

static PER_THREAD struct frame frames[MAX_DEPTH];
static PER_THREAD uint32_t depth, forgotten;

void instrumented_open(void)
{
    next_enter = NEXT(__cyg_profile_func_enter);
    next_exit = NEXT(__cyg_profile_func_exit);
}

static const struct plan_function *find_function(const void *start)
{
    const struct applied_plan *plan = plans_find((uintptr_t)start);
    const struct plan_header *header = plan ? plan->header : NULL;
    if (!header || !header->instrumented.count)
        return NULL;
    const struct plan_function *table = plan_table_of(header, header->instrumented);
    uint32_t address = (uint32_t)((uintptr_t)start - plan->bias),
             count = header->instrumented.count;
    for (uint32_t at = plan_function_slot(address, count); table[at].address;
         at = (at + 1) & (count - 1))
        if (table[at].address == address)
            return &table[at];
    return NULL;
}

static struct frame *frame_at(uint32_t level)
{
    return &frames[level % MAX_DEPTH];
}

/* Whether a longjmp has left it. */
static bool is_abandoned(const struct frame *frame, uint32_t function, uint32_t sp)
{
    int32_t height = call_height(sp, frame->sp);
    return height > 0 || (height == 0 && frame->function == function);
}

static void enter(const struct plan_function *function, uint32_t sp)
{
    while (depth > forgotten && is_abandoned(frame_at(depth - 1), function->id, sp))
        depth--;
    uint32_t place = sp;
    if (depth > forgotten && call_height(sp, frame_at(depth - 1)->place) > -CALL_SPACING)
        place = frame_at(depth - 1)->place - CALL_SPACING;
    struct frame frame = {function->id, sp, place};
    /* A signal handler may come before or after the count goes up. */
    *frame_at(depth) = frame;
    atomic_signal_fence(memory_order_seq_cst);
    depth++;
    atomic_signal_fence(memory_order_seq_cst);
    *frame_at(depth - 1) = frame;
    if (depth - forgotten > MAX_DEPTH)
        forgotten = depth - MAX_DEPTH;
    if (function->watches)
        writer_note(call_what(CALL_WATCH, function->watches), place);
    writer_note(call_what(CALL_ENTER, function->id), place);
}

/* A function that ends by jumping to the hook has given up its frame, and `sp` is its caller's. */
static void leave(const struct plan_function *function, uint32_t sp, bool has_frame)
{
    uint32_t level = depth, place = has_frame ? sp : sp - CALL_SPACING;
    while (level > forgotten && frame_at(level - 1)->function != function->id)
        level--;
    if (level > forgotten) {
        place = frame_at(level - 1)->place;
        depth = level - 1;
    }
    writer_note(call_what(CALL_EXIT, function->id), place);
    if (function->watches)
        writer_note(CALL_UNWATCH, place);
}

EXPORTED void __cyg_profile_func_enter(void *start, void *caller)
{
    const struct plan_function *function = find_function(start);
    if (function)
        enter(function, (uint32_t)(uintptr_t)__builtin_dwarf_cfa());
    if (next_enter)
        next_enter(start, caller);
}

EXPORTED void __cyg_profile_func_exit(void *start, void *caller)
{
    const struct plan_function *function = find_function(start);
    if (function)
        leave(function, (uint32_t)(uintptr_t)__builtin_dwarf_cfa(),
              __builtin_return_address(0) != caller);
    if (next_exit)
        next_exit(start, caller);
}
