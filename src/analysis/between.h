/* Turns the two edges of --between into a range. An edge is `start`, `end`, a marker's number, an
 * offset from the start with a unit, or else a marker's name. */
#pragma once

#include "analysis/summary.h"
#include "input/input.h"

struct between {
    const char *edges[2]; /* NULL for the whole recording. */
};

/* `marks` are those of the whole input, which has been read. */
int between_resolve(struct between between, const struct input *input,
                    const struct event_list *marks, struct range *range, struct error *err);
