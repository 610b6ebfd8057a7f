/* A module's functions as the call tracer sees them, and the plan that is being made for them. */
#pragma once

#include "base/vec.h"
#include "code/module.h"
#include "code/patch_plan.h"
#include "event/traced_module.h"

struct candidate {
    uint32_t start;
    const char *symbol; /* Mangled; empty if it has none. */
    enum trace_verdict verdict;
    bool is_chosen, is_excluded;
    uint32_t id;       /* In the recording, once it is known to be traced. */
    uint8_t watches;   /* A bit for each trigger that times its calls. */
    bool ends_watches; /* Its return may be that of a timed call. */
};

/* Sorted by start. */
NAMED_VEC(candidate_list, struct candidate);

/* NULL if none starts there. */
static inline struct candidate *candidate_at(const struct candidate_list *list, uint64_t start)
{
    size_t rank = vec_rank(list, start, start);
    return rank && list->items[rank - 1].start == start ? &list->items[rank - 1] : NULL;
}

NAMED_VEC(index_list, uint32_t);

/* The parts of a patch plan. */
struct plan_draft {
    struct buffer code; /* It starts with room for the header. */
    VEC(struct plan_patch) patches;
    struct index_list fixups;
    VEC(struct plan_origin) origins, islands;
    VEC(struct plan_function) instrumented;
};
