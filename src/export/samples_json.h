/* The parts of the JSON report that come from samples. Each writes the field of its name. */
#pragma once

#include "analysis/report.h"
#include "base/json.h"

void json_events(struct json *json, const struct report *report);
void json_functions(struct json *json, const struct report *report);
void json_call_tree(struct json *json, const struct report *report, const struct summary *summary,
                    bool with_blocked);

/* These write nothing if they do not apply. */
void json_groups(struct json *json, const struct report *report);
void json_vm_exits(struct json *json, const struct report *report);
void json_branches(struct json *json, const struct report *report);
