/* An error message for the user. It is made where its cause is known, names the remedy, and is
 * printed once, by the command. Functions that take one return -1 or NULL when they have filled it
 * in. */
#pragma once

#include <stdbool.h>

struct error {
    char text[1024];
    bool usage; /* The command line is at fault. */
};

void error_fill(struct error *err, bool usage, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Both give -1. The format may use %m. */
#define error_set(err, ...) (error_fill(err, false, __VA_ARGS__), -1)
#define error_usage(err, ...) (error_fill(err, true, __VA_ARGS__), -1)
