/* Writes JSON as it goes. `key` is NULL for an array's items and for the outermost value. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct json {
    FILE *out;
    bool needs_comma;

    /* Text gathers here, and all of it has gone to `out` once the outermost value is complete. */
    unsigned depth;
    size_t size;
    char text[1024];
};

/* `bracket` is one of {[ and then one of }]. */
void json_open(struct json *json, const char *key, char bracket);
void json_close(struct json *json, char bracket);

/* Ends the outermost value's line. */
void json_end_line(struct json *json);

/* Keys and text must be valid UTF-8. NULL text gives null. */
void json_string(struct json *json, const char *key, const char *text);
void json_number(struct json *json, const char *key, uint64_t number);
void json_signed(struct json *json, const char *key, int64_t number);
void json_double(struct json *json, const char *key, double number); /* null if not finite. */
void json_bool(struct json *json, const char *key, bool value);
