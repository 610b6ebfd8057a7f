/* The pieces of JSON that the JSON Lines export and the report both write. Each function adds the
 * fields that its comment names to an object that is open. */
#pragma once

#include "base/json.h"
#include "event/catalog.h"
#include "event/trigger.h"

/* Loops over a growable array, and writes it under `key` with an object for each row. The body adds
 * the row's fields. It may `continue`, but must not `break` or `return`. */
#define json_each(json, key, row, rows)                                                           \
    for (__auto_type row = (json_open(json, key, '['), (rows)->items);                            \
         json_next_row(json, row == (rows)->items, !row || row == (rows)->items + (rows)->count); \
         row++)
bool json_next_row(struct json *json, bool is_first, bool is_past_last);

/* "stack", as function names from the root; "lines", if it has any; and "complete". */
void json_stack(struct json *json, const struct catalog *catalog, uint32_t stack);

/* Each writes `key`, as an object. */
void json_args(struct json *json, const char *key, struct args args);
void json_branch_end(struct json *json, const char *key, const struct catalog *catalog,
                     const struct branch_end *end);

/* The fields of each, other than its type and time. */
void json_mark(struct json *json, const struct event *mark);
void json_trigger(struct json *json, const struct catalog *catalog, const struct event *trigger);

/* "usual", if it is known. */
void json_usual(struct json *json, struct usual usual);

/* Those of "syscall", "waited_on" and "object" that are known. */
void json_wait_object(struct json *json, struct wait_object object);

/* "open_start" and "open_end", where they are set. */
void json_open_ends(struct json *json, const struct event *event);

/* "running_ns", "preempted_ns" and "blocked_ns", from an array by state. */
void json_states(struct json *json, const uint64_t *state_ns);

/* "name" and "module". */
void json_function(struct json *json, const struct catalog *catalog, uint32_t id);

/* The track's name as `key`, and those of "pid", "group" and "unit" that it has. */
void json_track(struct json *json, const char *key, struct track track);
