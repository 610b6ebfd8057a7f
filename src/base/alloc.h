/* Allocation that does not return on failure. Sizes that come from input are checked first. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Zeroed memory. */
void *must_calloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *must_realloc(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
char *must_strdup(const char *text) __attribute__((returns_nonnull));
char *must_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

/* Zeroed memory that takes room only where it is written to, which calloc() does not promise. */
void *must_map_zeros(size_t size) __attribute__((returns_nonnull));
void unmap_zeros(void *memory, size_t size);
