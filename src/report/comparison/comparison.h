/* What grew in a range, against the rest of the recording. Since the two differ in length, the
 * rest's costs are scaled to the range's length. */
#pragma once

#include <stdio.h>

#include "analysis/rows.h"

struct comparison {
    uint64_t rest_ns;    /* Zero if there is no range, or too little besides it. */
    struct growths rows; /* Functions and waits, largest first. No time is counted twice. */
    uint64_t usual_state_ns[THREAD_STATE_END];
    struct growth preempted;
    bool lacked_cpu; /* That grew by enough to be worth a line. */
};

struct json;

/* The report of `diff` has these too. The first prints the largest rows. The second writes
 * "functions" and "waits", and calls each row's two costs `name` and `usual_name`. */
void print_growths(FILE *out, const struct catalog *catalog, const struct growths *growths,
                   size_t rows);
void json_growths(struct json *json, const struct catalog *catalog, const struct growths *growths,
                  const char *name, const char *usual_name);
