/* Reports for a terminal. */
#pragma once

#include "analysis/report.h"

/* Fits on one screen. */
void report_print(const struct report *report, FILE *out);

/* The few lines that follow a recording. */
void report_print_brief(const struct report *report, FILE *out);
