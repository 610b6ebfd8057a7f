/* What grew from one recording, A, to another, B. A's costs are scaled to B's length, or to B's
 * number of requests. */
#pragma once

#include <stdio.h>

#include "analysis/rows.h"
#include "base/error.h"

struct input;
struct merged;

struct diff_side {
    const char *name;
    uint64_t length_ns, requests; /* There are no requests if the scale is by length. */
    uint64_t sample_cost;
    uint64_t state_ns[THREAD_STATE_END];
};

struct diff {
    struct diff_side sides[2];
    double scale;
    struct merged *samples, *waits; /* B's costs, with A's as the usual ones. */
    const struct catalog *catalog;
    struct growths rows;
    struct growths idle_rows; /* Waits for work, and those with no stack. They say little. */
};

/* `per` is NULL, or says what a request is: the name of a zone, a traced call, a series of frames
 * or a sampled event, or "N,M" for the two counts. The inputs must be rereadable, and outlive the
 * diff. Free it even after a failure. */
int diff_find(struct diff *diff, struct input *inputs[2], const char *per, struct error *err);
void diff_free(struct diff *diff);

void diff_print(const struct diff *diff, FILE *out);
void diff_print_json(const struct diff *diff, FILE *out);
