/* What the JSON Lines export and the JSON report both write. */
#pragma once

#include "base/json.h"
#include "event/catalog.h"

/* "stack", as function names from the root, and "complete". `path` is room to work in. */
void json_stack(struct json *json, const struct catalog *catalog, uint32_t stack,
                struct stack_path *path);

/* "args", as an object. */
void json_args(struct json *json, struct args args);

void json_branch_end(struct json *json, const char *key, const struct catalog *catalog,
                     const struct branch_end *end);

/* The fields of each, other than its type and time. */
void json_mark(struct json *json, const struct event *mark);
void json_trigger(struct json *json, const struct catalog *catalog, const struct event *trigger,
                  struct stack_path *path);

/* "open_start" and "open_end", where they are set. */
void json_open_ends(struct json *json, const struct event *event);

/* "running_ns", "preempted_ns" and "blocked_ns", from an array by state. */
void json_states(struct json *json, const uint64_t *state_ns);

/* Opens an array's item with the function's "name" and "module". */
void json_begin_function(struct json *json, const struct catalog *catalog, uint32_t id);

/* Those of pid, group and unit that the track has. */
void json_track_owner(struct json *json, const struct track *track);
