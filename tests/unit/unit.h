/* What every unit test includes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/alloc.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

/* A string literal as a pointer and a size, without its NUL. */
#define BYTES(literal) literal, sizeof(literal) - 1

/* SplitMix64: the same sequence on every machine. */
static inline uint64_t random_next(uint64_t *seed)
{
    uint64_t mixed = *seed += 0x9e3779b97f4a7c15u;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9u;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebu;
    return mixed ^ mixed >> 31;
}

static inline uint64_t random_below(uint64_t *seed, uint64_t limit)
{
    return random_next(seed) % limit;
}

/* Frees `text`. */
#define assert_owned_equal(text, expected)     \
    do {                                       \
        char *owned_ = (text);                 \
        assert_string_equal(owned_, expected); \
        free(owned_);                          \
    } while (0)
