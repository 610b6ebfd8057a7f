/* The triggers that fired in the range, and explanations of the longest. */
#pragma once

#include "report/explanation/explanation.h"

struct trigger_row {
    const struct event *trigger;
    const struct explanation *explanation; /* Or NULL. */
};

/* Both lists are in time order. */
struct triggers {
    VEC(struct trigger_row) all;
    struct explanations explained;
};
