/* Snapshots from one recorder overlap when they are closer together than its window is long. This
 * keeps track of what has been read, so that no moment is counted twice. All zeros is an empty one.
 */
#pragma once

#include "input/input.h"

struct covered {
    uint64_t began_ns, pid; /* These tell one run of the recorder from another. */
    struct range range;
};

NAMED_VEC(overlap, struct covered);

/* The parts of an unread input that no earlier one had, in order. That is one RANGE_ALL for any but
 * an .rv file, and for a file that is given again. The caller frees the list. */
struct range_list overlap_take(struct overlap *overlap, const struct input *input);
