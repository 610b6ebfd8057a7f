/* The parts of a terminal report that answer a user's own question: what a trigger caught, where
 * the markers are, and what grew in a range. Each prints nothing if it has nothing to say. */
#pragma once

#include "analysis/report.h"

void print_explanations(const struct report *report, size_t rows_each, FILE *out);
void print_slowest_frame(const struct report *report, size_t rows,
                         FILE *out); /* If there is no trigger. */
void print_marks(const struct report *report, FILE *out);
void print_comparison(const struct report *report, FILE *out);
