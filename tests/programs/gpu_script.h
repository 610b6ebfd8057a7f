/* The driver's own types, which its tracepoints take. */
#pragma once

#include <stdint.h>

#define FLAG_COPY 4

typedef int16_t offset_t;

enum tiling { TILING_NONE, TILING_X, TILING_Y };

struct surface {
    uint16_t width;
    const char *format;
};

struct grid {
    uint32_t x, y;
};
