/* Finds who kept a wait going at each moment of it.
 *
 * In a convoy, the thread that wakes a waiter is only the one ahead of it in the queue. So the
 * clues of all the waits on one lock are put in a row. The end of each wait is a release. Between
 * two releases the keeper is the owner that was read then, or else the thread that made the second.
 */
#pragma once

#include "analysis/causes/search.h"

struct keeper {
    struct range range;
    const struct clue *clue; /* NULL if the keeper is not known. */
};

NAMED_VEC(keepers, struct keeper);

/* Divides `part` of the wait among its keepers, in time order. `last` is the last wait of its
 * series, which began at `first_ns`. The caller frees the list. */
struct keepers keepers_find(struct cause_search *search, const struct wait *wait,
                            const struct wait *last, uint64_t first_ns, struct range part);

/* Whether another thread's wait on the same futex ended in the range. */
bool futex_has_others(struct cause_search *search, const struct wait *wait, struct range range);

void locks_free(struct locks *locks);
