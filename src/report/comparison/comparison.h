/* What grew in a range, against the rest of the recording. Since the two differ in length, the
 * rest's costs are scaled to the range's length. */
#pragma once

#include "analysis/rows.h"

struct growth {
    bool is_wait, is_timed;
    uint32_t stack; /* For a function: its stack that grew most. */
    uint64_t more, in_range, usual;
};

NAMED_VEC(growths, struct growth);

struct comparison {
    uint64_t rest_ns;    /* Zero if there is no range, or too little besides it. */
    struct growths rows; /* Functions and waits, largest first. No time is counted twice. */
    uint64_t usual_state_ns[THREAD_STATE_END];
    struct growth preempted;
    bool lacked_cpu; /* That grew by enough to be worth a line. */
};
