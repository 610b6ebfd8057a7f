/* Reads fields from a bundle's description, and says where the first wrong one is. */
#pragma once

#include <json-c/json_object.h>

#include "input/input.h"

/* After a fault, `err` is filled in and everything reads as absent. */
struct json_reader {
    const char *file_name;
    struct error *err;
    bool failed;
};

struct json_field {
    struct json_reader *reader;
    struct json_object *value; /* NULL if it is absent or null. */
    char path[96];             /* As in "processes[0].pid". */
};

/* Parses the whole input. NULL if it is not JSON. Release it with json_object_put(). */
struct json_object *json_load(struct input *input, struct error *err);

void field_fault(const struct json_field *field, const char *problem);

/* Each is a fault if the parent is there, but is no object. The second is also one if the member is
 * absent. */
struct json_field field_optional(const struct json_field *object, const char *key);
struct json_field field_required(const struct json_field *object, const char *key);

size_t field_count(const struct json_field *array);
struct json_field field_item(const struct json_field *array, size_t index);

/* These give 0 or "" for one that is absent. */
uint64_t field_number(struct json_field field, uint64_t most);
const char *field_text(struct json_field field);

/* A number, or a string with one in decimal or hex: JSON's own may be read as doubles. */
uint64_t field_wide_number(struct json_field field);
