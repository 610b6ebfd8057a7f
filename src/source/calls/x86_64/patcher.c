#include "source/calls/patcher.h"

#include "source/calls/x86_64/bodies.h"
#include "source/calls/x86_64/entrances.h"
#include "source/calls/x86_64/trampolines.h"

struct patcher {
    struct listing listing;
    struct doors doors;
    struct candidate_list *functions;
};

struct patcher *patcher_open(struct module *module, Elf *elf, struct candidate_list *functions)
{
    struct patcher *patcher = must_calloc(1, sizeof *patcher);
    patcher->functions = functions;
    listing_read(&patcher->listing, module, elf);
    entrances_find(&patcher->listing);
    bodies_find(&patcher->listing);
    doors_init(&patcher->doors, &patcher->listing);
    vec_each (piece, &patcher->listing.pieces)
        if (piece->head == piece || !piece->is_fragment)
            vec_push(functions, (struct candidate){.start = piece->start,
                                                   .symbol = piece->symbol,
                                                   .verdict = piece->verdict});
    return patcher;
}

void patcher_close(struct patcher *patcher)
{
    doors_free(&patcher->doors);
    listing_free(&patcher->listing);
    free(patcher);
}

static const struct piece *body_of(const struct patcher *patcher, size_t function)
{
    return listing_piece(&patcher->listing, patcher->functions->items[function].start);
}

bool patcher_tail_calls(const struct patcher *patcher, size_t function, struct index_list *targets)
{
    each_instruction (at, body_of(patcher, function)) {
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
    if (!doors_place(&patcher->doors, body_of(patcher, function)))
        patcher->functions->items[function].verdict = VERDICT_NO_ROOM;
}

void patcher_write(struct patcher *patcher, struct plan_draft *draft)
{
    trampolines_write(&patcher->doors, patcher->functions, draft);
}
