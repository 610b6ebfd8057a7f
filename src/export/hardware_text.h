/* The parts of a text report that are about virtual machines and branch records. Each prints
 * nothing if it does not apply. */
#pragma once

#include "analysis/report.h"

/* VM exits, and the share of samples that were in a guest. */
void print_guests(const struct report *report, FILE *out);
void print_branches(const struct report *report, FILE *out);
