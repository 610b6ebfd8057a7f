/* Turns the two edges of --between into a range. An edge is `start`, `end`, a marker's number, an
 * offset from the start with a unit, or else a marker's name. */
#pragma once

#include "analysis/totals.h"

struct between {
    const char *edges[2]; /* NULL for the whole recording. */
};

/* An edge may be a marker, so this adds up the whole input first, and then rewinds it. It fails if
 * an edge is not in the recording, or nothing lies between them. Free `whole` even then. */
int between_read(struct between between, struct input *input, struct totals *whole,
                 struct range *range, struct error *err);

/* What a viewer should show first. */
struct focus {
    struct range zoom; /* The range that was given, the longest trigger's surroundings, or zeros. */
    bool has_landmarks; /* There are markers or triggers. */
};

/* The same, for a caller that does not want the totals. `focus` may be NULL. */
int between_find(struct between between, struct input *input, struct range *range,
                 struct focus *focus, struct error *err);
