/* The parts of a text report that are about sampled functions. Each prints nothing if it does not
 * apply. */
#pragma once

#include "analysis/report.h"

/* Where there are several: each one's samples, weight and top functions. */
void print_events(const struct report *report, FILE *out);

/* These are of the main profile. */
void print_functions(const struct report *report, FILE *out);
void print_top_functions(const struct report *report, size_t rows, FILE *out);
void print_tree(const struct report *report, size_t max_rows, FILE *out);
