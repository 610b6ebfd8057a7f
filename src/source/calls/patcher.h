/* Works out the patches that make a module's functions call a hook at each entry and exit. It never
 * replaces a return address and never moves one, so whatever walks the program's stack finds what
 * it would have.
 *
 * x86_64/ implements this, and its disassembly.h lists the steps. */
#pragma once

#include "source/calls/functions.h"

/* Without it, the functions below are not built, so each call must be under a test of it. */
#ifdef HAVE_ZYDIS
#define HAS_PATCHER true
#else
#define HAS_PATCHER false
#endif

struct patcher;

/* Reads all of the module's code, and lists its functions with the verdicts known so far. The list
 * and `elf` must outlive the result. */
struct patcher *patcher_open(struct module *module, Elf *elf, struct candidate_list *functions);
void patcher_close(struct patcher *patcher);

/* Appends the index of each function that this one may end by jumping to. False if it may also jump
 * to code that is not in the list. */
bool patcher_tail_calls(const struct patcher *patcher, size_t function, struct index_list *targets);

/* Finds room for the patches of the function with this index, or changes its verdict. */
void patcher_place(struct patcher *patcher, size_t function);

/* Writes the trampolines and patches of all the functions that were placed. */
void patcher_write(struct patcher *patcher, struct plan_draft *draft);
