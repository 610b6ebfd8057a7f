/* The waits that have been read and are looked at again as they go on, to find who keeps them
 * going. There is room for only so many, and those that matter to a trigger keep their places. */
#pragma once

#include "source/waits/blockers/peers.h"
#include "source/waits/budget.h"
#include "source/waits/held.h"
#include "trigger/triggers.h"

/* All zeros is an empty one. */
struct followed {
    struct wait_list list; /* It owns them. Oldest first. */
    struct sightings sightings;

    const struct wait *foremost; /* The longest of the most urgent waits, or NULL. */

    /* Some urgent wait has no blocker. Who will end it is unknown until the last moment, so
     * meanwhile any other wait may be part of its chain. */
    bool has_open_end;
};

/* Takes the wait, which was allocated, and frees it at once if there is no more to learn. Returns
 * false in that case. */
bool followed_add(struct followed *followed, struct wait *wait);

struct wait *followed_find(const struct followed *followed, pid_t tid);
void followed_remove(struct followed *followed, pid_t tid);

/* Sets each wait's urgency: that of its thread's span, or of a wait that it blocks. Appends the
 * threads that block an urgent wait, and have no followed wait of their own. */
void followed_rank(struct followed *followed, const struct triggers *triggers, uint64_t now_ns,
                   struct pid_list *missing);

/* What the budget may allow for any followed wait. */
static inline enum urgency followed_urgency(const struct followed *followed)
{
    return followed->foremost ? followed->foremost->urgency : URGENCY_NONE;
}

/* Looks at the waits that are due, and holds an event for each thing that it learns. */
void followed_look(struct followed *followed, struct survey *survey, struct budget *budget,
                   struct held_events *held);

void followed_free(struct followed *followed);

enum urgency span_urgency(const struct triggers *triggers, pid_t tid);
