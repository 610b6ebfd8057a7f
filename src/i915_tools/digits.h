/* Formats numbers as printf() does, at a tenth of its cost. Each function returns the end of what
 * it wrote, which has no NUL. It may overwrite up to DIGITS_ROOM bytes from `out`. */
#pragma once

#include <endian.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define DIGITS_ROOM 320

/* The eight digits of a number below 10^8, as a value in each byte, with the first in the lowest.
 * Each step divides all the parts at once, by multiplying with a reciprocal. */
static inline uint64_t digits_eight(uint32_t value)
{
    uint64_t fours = value / 10000 | (uint64_t)(value % 10000) << 32;
    uint64_t high = (fours * 10486 >> 20) & 0x7f0000007f;
    uint64_t twos = high | (fours - high * 100) << 16;
    uint64_t tens = (twos * 103 >> 10) & 0x000f000f000f000f;
    return tens | (twos - tens * 10) << 8;
}

static inline char *digits_put(char *out, uint64_t eight, unsigned skipped)
{
    uint64_t text = htole64((eight | 0x3030303030303030) >> 8 * skipped);
    memcpy(out, &text, sizeof text);
    return out + sizeof text - skipped;
}

static inline char *digits_short(char *out, uint32_t value)
{
    if (value < 100) { /* As the whole part of a percentage is, and a counter at rest. */
        uint32_t tens = value * 103 >> 10;
        *out = (char)('0' + tens);
        out += tens != 0;
        *out = (char)('0' + value - tens * 10);
        return out + 1;
    }
    uint64_t eight = digits_eight(value);
    return digits_put(out, eight, (unsigned)__builtin_ctzll(eight) / 8);
}

/* %lu */
static inline __attribute__((always_inline)) char *digits_whole(char *out, uint64_t value)
{
    const uint64_t group = 100000000;
    if (value < group)
        return digits_short(out, (uint32_t)value);
    if (value < group * group) {
        out = digits_short(out, (uint32_t)(value / group));
    } else {
        out = digits_short(out, (uint32_t)(value / group / group));
        out = digits_put(out, digits_eight((uint32_t)(value / group % group)), 0);
    }
    return digits_put(out, digits_eight((uint32_t)(value % group)), 0);
}

/* %f */
static inline char *digits_real(char *out, double value)
{
    if (__builtin_signbit(value) || !(value < 0x1p62))
        return out + snprintf(out, DIGITS_ROOM, "%f", value);
    int64_t whole = (int64_t)value;
    double fraction = value - (double)whole, raised = fraction * 1e6 + 0.5;
    uint32_t millionths = (uint32_t)raised;
    double excess = raised - millionths;
    if (excess < 1e-6 || excess > 1 - 1e-6) {
        /* Only the exact product tells which way this goes, and that of each half is exact. A true
         * tie goes to the even digit. */
        millionths += excess > 0.5;
        double high = (float)fraction;
        double beyond = high * 1e6 - (millionths - 0.5) + (fraction - high) * 1e6;
        millionths -= beyond < 0 || (beyond == 0 && millionths % 2);
    }
    out = digits_whole(out, (uint64_t)whole + (millionths == 1000000));
    *out++ = '.';
    return digits_put(out, digits_eight(millionths), 2);
}
