/* Stacks and times for a terminal. */
#pragma once

#include <stdio.h>

#include "event/catalog.h"

#define SCREEN_WIDTH 100

/* Prints the calls down to `last`, less the first `skipped`, as "a > b > c". Calls are left out of
 * the middle until it fits. */
void print_calls(FILE *out, const struct catalog *catalog, size_t skipped, uint32_t last,
                 size_t width);

/* The same from `first` (0 for the root), without a thread's start-up frames. */
void print_stack(FILE *out, const struct catalog *catalog, uint32_t first, uint32_t last,
                 size_t width);

/* A duration, right-aligned in a column of 10. */
void print_time(FILE *out, uint64_t ns);

/* A percentage, right-aligned in a column of 8. */
void print_share(FILE *out, uint64_t part, uint64_t whole);
