/* For a build without HAS_PATCHER, in which no patcher is ever opened. */
#include "source/calls/patcher.h"

struct patcher *patcher_open(struct module *module, Elf *elf, struct candidate_list *functions)
{
    (void)module, (void)elf, (void)functions;
    return NULL;
}

void patcher_close(struct patcher *patcher)
{
    (void)patcher;
}

bool patcher_tail_calls(const struct patcher *patcher, size_t function, struct index_list *targets)
{
    (void)patcher, (void)function, (void)targets;
    return false;
}

void patcher_place(struct patcher *patcher, size_t function)
{
    (void)patcher, (void)function;
}

void patcher_write(struct patcher *patcher, struct plan_draft *draft)
{
    (void)patcher, (void)draft;
}
