/* Finds the functions and waits whose cost is well above the usual one. Each tally holds both, for
 * a stretch of `length_ns`. No time is counted twice. */
#pragma once

#include "analysis/rows.h"

struct growth growth_of(uint32_t stack, struct amount amount, bool is_wait, bool is_timed);

/* `sample_cost` is what one sample stands for, and `scale` how many of those one usual sample
 * counts as. They say how much of a change is chance. */
void growths_add_functions(struct growths *found, const struct catalog *catalog,
                           const struct tallies *samples, bool is_timed, uint64_t sample_cost,
                           double scale, uint64_t length_ns);
void growths_add_waits(struct growths *found, const struct catalog *catalog,
                       const struct tallies *waits, uint64_t length_ns);

/* Puts the largest first. */
void growths_rank(struct growths *growths);
