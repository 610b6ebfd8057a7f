/* What the JSON Lines export and the JSON report both write. */
#pragma once

#include "base/json.h"
#include "event/catalog.h"

/* "stack", as function names from the root, and "complete". `path` is room to work in. */
void json_stack(struct json *json, const struct catalog *catalog, uint32_t stack,
                struct stack_path *path);
