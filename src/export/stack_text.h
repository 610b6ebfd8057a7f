/* Stacks and times for a terminal. */
#pragma once

#include <stdio.h>

#include "analysis/profile.h"
#include "base/units.h"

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

/* The same for a profile_cost(), which may be a count. */
void print_cost(FILE *out, const struct profile *profile, uint64_t cost);

/* A count in at most 9 columns: 1,234,567 or 12.3 G. */
struct formatted format_weight(uint64_t weight);

/* The heading of a section, in bold on a terminal. The first prints a whole line. The others go
 * around one that is made in parts, and the last ends the line. */
void print_header(FILE *out, const char *format, ...) __attribute__((format(printf, 2, 3)));
void begin_header(FILE *out);
void end_header(FILE *out);

/* "Loss:", in a colour on a terminal. */
void begin_loss(FILE *out);

/* A label, and a name made safe, on a line of their own. */
void print_line(FILE *out, const char *label, const char *text);

/* "name (tid)". Returns the columns used. */
size_t print_waker(FILE *out, struct waker waker);

/* A percentage, right-aligned in a column of 8. */
void print_share(FILE *out, uint64_t part, uint64_t whole);
