#include "calls/reporters.h"

#include "calls/next.h"
#include "calls/plans.h"
#include "calls/writer.h"

/* This much is in the storage of every thread, and so on its stack. */
#define MAX_DEPTH 64
#define CALL_SPACING 16

void __cyg_profile_func_enter(void *function, void *caller);
void __cyg_profile_func_exit(void *function, void *caller);

static typeof(__cyg_profile_func_enter) *next_enter, *next_exit;

/* Inlined functions report too, and a function's stack pointer need not be the same at its two
 * ends. So each call is given a place: its stack pointer at entry, but below its caller's place.
 * Only the innermost calls are remembered. */
struct report {
    uint32_t function, sp, place;
};

static PER_THREAD struct report reports[MAX_DEPTH];
static PER_THREAD uint32_t depth, forgotten;

void reporters_open(void)
{
    next_enter = NEXT(__cyg_profile_func_enter);
    next_exit = NEXT(__cyg_profile_func_exit);
}

static const struct plan_reporter *find_reporter(const void *function)
{
    const struct applied_plan *plan = plans_find((uintptr_t)function);
    const struct plan_header *header = plan ? plan->header : NULL;
    if (!header || !header->reporters.count)
        return NULL;
    const struct plan_reporter *table = plan_table_of(header, header->reporters);
    uint32_t address = (uint32_t)((uintptr_t)function - plan->bias),
             count = header->reporters.count;
    for (uint32_t at = plan_reporter_home(address, count); table[at].address;
         at = (at + 1) & (count - 1))
        if (table[at].address == address)
            return &table[at];
    return NULL;
}

static struct report *report_at(uint32_t level)
{
    return &reports[level % MAX_DEPTH];
}

/* Whether a longjmp has left it. */
static bool is_abandoned(const struct report *report, uint32_t function, uint32_t sp)
{
    int32_t height = call_height(sp, report->sp);
    return height > 0 || (height == 0 && report->function == function);
}

static void enter(const struct plan_reporter *reporter, uint32_t sp)
{
    while (depth > forgotten && is_abandoned(report_at(depth - 1), reporter->function, sp))
        depth--;
    uint32_t place = sp;
    if (depth > forgotten && call_height(sp, report_at(depth - 1)->place) > -CALL_SPACING)
        place = report_at(depth - 1)->place - CALL_SPACING;
    struct report report = {reporter->function, sp, place};
    /* A signal handler may come before or after the count goes up. */
    *report_at(depth) = report;
    atomic_signal_fence(memory_order_seq_cst);
    depth++;
    atomic_signal_fence(memory_order_seq_cst);
    *report_at(depth - 1) = report;
    if (depth - forgotten > MAX_DEPTH)
        forgotten = depth - MAX_DEPTH;
    if (reporter->watches)
        writer_note(call_what(CALL_WATCH, reporter->watches), place);
    writer_note(call_what(CALL_ENTER, reporter->function), place);
}

/* A function that ends by jumping to the hook has given up its frame, and `sp` is its caller's. */
static void leave(const struct plan_reporter *reporter, uint32_t sp, bool has_frame)
{
    uint32_t level = depth, place = has_frame ? sp : sp - CALL_SPACING;
    while (level > forgotten && report_at(level - 1)->function != reporter->function)
        level--;
    if (level > forgotten) {
        place = report_at(level - 1)->place;
        depth = level - 1;
    }
    writer_note(call_what(CALL_EXIT, reporter->function), place);
    if (reporter->watches)
        writer_note(CALL_UNWATCH, place);
}

EXPORTED void __cyg_profile_func_enter(void *function, void *caller)
{
    const struct plan_reporter *reporter = find_reporter(function);
    if (reporter)
        enter(reporter, (uint32_t)(uintptr_t)__builtin_dwarf_cfa());
    if (next_enter)
        next_enter(function, caller);
}

EXPORTED void __cyg_profile_func_exit(void *function, void *caller)
{
    const struct plan_reporter *reporter = find_reporter(function);
    if (reporter)
        leave(reporter, (uint32_t)(uintptr_t)__builtin_dwarf_cfa(),
              __builtin_return_address(0) != caller);
    if (next_exit)
        next_exit(function, caller);
}
