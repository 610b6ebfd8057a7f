/* Source position tables, which say where each piece of bytecode or machine code came from. */
#pragma once

#include "code/runtimes/v8/heap.h"

#define NO_POSITION UINT32_MAX

struct js_position {
    uint32_t position; /* In the script, or NO_POSITION. */
    uint32_t inlining; /* One more than the number of the inlined call that it is in; or 0. */
};

struct js_position js_position_unpack(uint64_t packed);

/* The position that holds at a code offset. */
struct js_position js_position_at(const struct v8_version *version, struct cursor table,
                                  uint32_t offset);
