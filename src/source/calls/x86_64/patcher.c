#include "source/calls/patcher.h"

#include "source/calls/x86_64/branch_targets.h"
#include "source/calls/x86_64/function_bounds.h"
#include "source/calls/x86_64/trampolines.h"

struct patcher {
    struct disassembly disassembly;
    struct detours detours;
    struct candidate_list *functions;
};

struct patcher *patcher_open(struct module *module, Elf *elf, struct candidate_list *functions)
{
    struct patcher *patcher = must_calloc(1, sizeof *patcher);
    patcher->functions = functions;
    disassembly_read(&patcher->disassembly, module, elf);
    branch_targets_find(&patcher->disassembly);
    function_bounds_find(&patcher->disassembly);
    detours_init(&patcher->detours, &patcher->disassembly);
    vec_each (region, &patcher->disassembly.regions)
        if (region->head == region || !region->is_fragment)
            vec_push(functions, (struct candidate){.start = region->start,
                                                   .symbol = region->symbol,
                                                   .verdict = region->verdict});
    return patcher;
}

void patcher_close(struct patcher *patcher)
{
    detours_free(&patcher->detours);
    disassembly_free(&patcher->disassembly);
    free(patcher);
}

static const struct region *head_of(const struct patcher *patcher, size_t function)
{
    return disassembly_region(&patcher->disassembly, patcher->functions->items[function].start);
}

bool patcher_tail_calls(const struct patcher *patcher, size_t function, struct index_list *targets)
{
    each_instruction (at, head_of(patcher, function)) {
        if (!(at->marks & MARK_EXIT) || at->flow == FLOW_RETURN)
            continue;
        const struct candidate *target =
            is_direct_jump(at) ? candidate_at(patcher->functions, at->target) : NULL;
        if (!target)
            return false;
        vec_push(targets, (uint32_t)(target - patcher->functions->items));
    }
    return true;
}

void patcher_place(struct patcher *patcher, size_t function)
{
    if (!detours_place(&patcher->detours, head_of(patcher, function)))
        patcher->functions->items[function].verdict = VERDICT_NO_ROOM;
}

void patcher_write(struct patcher *patcher, struct plan_draft *draft)
{
    trampolines_write(&patcher->detours, patcher->functions, draft);
}
