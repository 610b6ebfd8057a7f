#pragma once

#include "analysis/report.h"

/* The whole report as one JSON object, for scripts. docs/formats.md lists its fields. */
void report_print_json(const struct report *report, FILE *out);
