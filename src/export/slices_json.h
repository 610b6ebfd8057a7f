/* The JSON report's calls, zones, GPU work, frames and counters. Each is left out if the recording
 * has none. */
#pragma once

#include "analysis/report.h"
#include "base/json.h"

void json_slices(struct json *json, const struct report *report);

/* The same within a trigger or a slow frame, and what it waited on. */
void json_explained_slices(struct json *json, const struct report *report,
                           const struct explanation *explanation);
