/* The part of a report that says which functions --calls traced, and why not the others. */
#pragma once

#include "base/json.h"
#include "event/info.h"

void print_traced_modules(const struct recording_info *info, FILE *out);

/* One line for all of them together. */
void print_traced_total(const struct recording_info *info, FILE *out);

void json_traced_modules(struct json *json, const struct recording_info *info);
