/* Interposes swapcontext(), setcontext() and sigaltstack(), to tell the recorder when a thread
 * moves to another stack. Stack pointers alone do not show that reliably. */
#pragma once

#include <stdint.h>
#include <ucontext.h>

/* Looks up the real functions, which a signal handler could not. */
void stacks_open(void);

/* For hooks.S. `sp` is the caller's. Each returns the real function. */
void *stacks_note_swap(ucontext_t *saved, const ucontext_t *target, uint64_t sp);
void *stacks_note_set(const ucontext_t *target);
