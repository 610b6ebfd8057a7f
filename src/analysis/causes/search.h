/* What the files of this folder share while they search for causes. */
#pragma once

#include "analysis/causes/causes.h"
#include "analysis/causes/ledger.h"
#include "analysis/causes/runtime_frames.h"
#include "base/units.h"

/* What the frames of a stack say of a wait. */
struct stack_meaning {
    bool is_known;
    enum waited_on waited_on;
    enum futex_use futex_use;
    const struct runtime_frame *runtime; /* Or NULL. */
};

struct cause_search {
    const struct index *index;
    struct catalog *catalog;
    const struct recording_info *info;
    const char *event;

    VEC(struct stack_meaning) meanings; /* By stack. */
    VEC(uint8_t) pause_roles;           /* By function. */
    struct locks *locks;

    /* Of the stretch that is being explained. */
    struct range whole;
    struct ledger ledger;
    int64_t steps_left; /* When none are, the remaining waits are not followed. */
};

static inline uint64_t range_length(struct range range)
{
    return minus(range.end_ns, range.start_ns);
}

static inline struct range range_overlap(struct range a, struct range b)
{
    uint64_t start_ns = MAX(a.start_ns, b.start_ns);
    return (struct range){start_ns, MAX(MIN(a.end_ns, b.end_ns), start_ns)};
}

static inline struct range range_of(const struct interval *interval)
{
    return (struct range){interval->time_ns, interval->time_ns + interval->dur_ns};
}

static inline struct party party_of(const struct catalog *catalog, uint32_t id)
{
    const struct thread *thread = &catalog->threads.items[id];
    return (struct party){thread->name, thread->pid, thread->tid};
}

static inline struct party party_of_clue(const struct catalog *catalog, const struct clue *clue)
{
    return clue->thread ? party_of(catalog, clue->thread)
                        : (struct party){clue->other.name, clue->other.pid, clue->other.tid};
}
