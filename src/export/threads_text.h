/* The parts of a text report that are about threads, their groups and their waits. Each prints
 * nothing if it does not apply. */
#pragma once

#include "analysis/report.h"

void print_threads(const struct report *report, FILE *out);
void print_groups(const struct report *report, FILE *out);
void print_waits(const struct report *report, FILE *out);

/* Ends the line. */
void print_site(const struct report *report, const struct wait_site *site, size_t width, FILE *out);
