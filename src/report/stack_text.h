/* Prints stacks in a few columns, as "a > b > c". What does not fit is left out and shown as "...":
 * first the language's runtime, then the system's libraries, and the program's own frames last. */
#pragma once

#include <stdio.h>

#include "event/catalog.h"

/* The room for a stack. Lines after the first are indented. */
struct room {
    size_t width, lines;
    int indent;
};

static inline struct room one_line(size_t width)
{
    return (struct room){width, 1, 0};
}

/* Prints the calls down to `last`, less the first `skipped`. It does not end the line. */
void print_calls(FILE *out, const struct catalog *catalog, size_t skipped, uint32_t last,
                 struct room room);

/* The same from `first` (0 for the root), without a thread's start-up frames. */
void print_stack(FILE *out, const struct catalog *catalog, uint32_t first, uint32_t last,
                 struct room room);
