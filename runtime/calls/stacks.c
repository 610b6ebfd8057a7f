#include "calls/stacks.h"

#include <signal.h>

#include "calls/next.h"
#include "calls/writer.h"

EXPORTED int sigaltstack(const stack_t *restrict ss, stack_t *restrict oss)
{
    int result = NEXT(sigaltstack)(ss, oss);
    if (result == 0 && ss && !(ss->ss_flags & SS_DISABLE))
        writer_set_signal_stack((uintptr_t)ss->ss_sp, ss->ss_size);
    return result;
}

#ifdef __x86_64__

void *stacks_note_set(const ucontext_t *target)
{
    if (target)
        writer_note(CALL_RESUME, (uint64_t)target->uc_mcontext.gregs[REG_RSP]);
    return NEXT(setcontext);
}

void *stacks_note_swap(ucontext_t *saved, const ucontext_t *target, uint64_t sp)
{
    if (saved && target && saved != target) {
        writer_note(CALL_SUSPEND, sp);
        stacks_note_set(target);
    }
    return NEXT(swapcontext);
}

#endif

void stacks_open(void)
{
    sigaltstack(NULL, NULL);
#ifdef __x86_64__
    stacks_note_set(NULL);
    stacks_note_swap(NULL, NULL, 0);
#endif
}
