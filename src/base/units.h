/* Durations, sizes and counts as people type and read them. */
#pragma once

#include <stdint.h>

#include "base/error.h"

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)
#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* Each fails with a usage error that repeats the text. */
int parse_duration(const char *text, uint64_t *ns, struct error *err);
int parse_size(const char *text, uint64_t *bytes, struct error *err);
int parse_count(const char *text, uint64_t *count, struct error *err);

/* Returned by value, so that it can be an argument: printf("%s", format_size(n).text). */
struct formatted {
    char text[40];
};

struct formatted format_duration(uint64_t ns);       /* 86 ms, 1.25 s */
struct formatted format_size(uint64_t bytes);        /* 212 KiB */
struct formatted format_count(uint64_t count);       /* 12,345 */
struct formatted format_weight(uint64_t weight);     /* In 9 columns: 1,234,567 or 12.3 G */
struct formatted format_wall_time(uint64_t unix_ns); /* 2026-03-01 14:02:07.125, local time */

/* "s" unless the count is one. */
static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* a - b, but not below zero. */
static inline uint64_t minus(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}
