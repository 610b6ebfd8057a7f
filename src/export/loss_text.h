/* The lines of a text report that say what the recording lacks. */
#pragma once

#include "analysis/report.h"

/* Only what the recorder itself counted. */
void print_lost_events(const struct report *report, FILE *out);

/* Those, CPU time that got no samples, and cut stacks. A share of cut stacks under 1 in
 * `one_cut_in` is not mentioned. Returns whether anything was. */
bool print_losses(const struct report *report, uint64_t one_cut_in, FILE *out);
