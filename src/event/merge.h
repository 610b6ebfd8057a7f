/* Merges several sequences of events, called feeds, into one in time order. At equal times, the
 * feed with the lower rank goes first. All zeros is an empty merge. */
#pragma once

#include "base/vec.h"
#include "event/event.h"

/* Each feed's state begins with this. */
struct feed {
    /* Fills in `head`. After false, the merge no longer touches the feed, which may free itself. */
    bool (*next)(struct feed *feed);
    uint64_t rank;
    struct event head;
};

struct merge {
    VEC(struct feed *) heap;
};

/* Takes the feed's first event at once. */
void merge_add(struct merge *merge, struct feed *feed);

/* The earliest event, or NULL. It lasts until the next call that changes the merge. */
static inline struct event *merge_first(const struct merge *merge)
{
    return merge->heap.count ? &merge->heap.items[0]->head : NULL;
}

/* Moves past that event. */
void merge_advance(struct merge *merge);

/* It does not free the feeds. */
void merge_free(struct merge *merge);
