/* The report's tables of calls, zones, GPU work, frames and counters. Each prints nothing if the
 * recording has none. */
#pragma once

#include "analysis/report.h"

void print_frame_times(const struct report *report, FILE *out);
void print_slices(const struct report *report, size_t rows, FILE *out);
void print_slowest_calls(const struct report *report, FILE *out);
void print_instructions(const struct report *report, FILE *out);
void print_counters(const struct report *report, size_t rows, FILE *out);

/* The same within an explanation: who waited for whom, and the largest slices. */
void print_explained_slices(const struct report *report, const struct explanation *explanation,
                            size_t rows, FILE *out);
