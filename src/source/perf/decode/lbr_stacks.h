/* Stitches the hardware's call stacks past its depth. It keeps calls in a small ring, so a deep
 * stack overwrites its own root. If the oldest call that is left was in the same slot at the
 * thread's last sample, what lay below it then is taken to lie below it still. That is a guess,
 * the same as that of perf's --stitch-lbr. All zeros is a new one. */
#pragma once

#include "base/vec.h"
#include "source/perf/decode/record.h"

struct lbr_call {
    uint64_t from, to;
};

struct lbr_stack {
    pid_t tid;
    VEC(struct lbr_call) calls; /* Root first. */
    uint64_t seen_count;        /* How many of them the hardware gave. */
    uint64_t top_slot;
};

struct lbr_stacks {
    VEC(struct lbr_stack) threads; /* A few, by tid. One that is displaced starts afresh. */
    uint64_t least_depth;
    bool slots_move; /* Architectural LBR always gives 0 or -1, so its stacks are never stitched. */
};

/* The sample's calls, until the next call. `depth` is the ring's, or 0 to infer it. */
const struct lbr_stack *lbr_stacks_add(struct lbr_stacks *stacks, const struct perf_record *record,
                                       const struct perf_event_attr *attr, uint32_t depth);
void lbr_stacks_free(struct lbr_stacks *stacks);
