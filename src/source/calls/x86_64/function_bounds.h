/* Joins each function with the cold fragments that the compiler has split off it, and finds its
 * entry and its exits: returns and tail calls. */
#pragma once

#include "source/calls/x86_64/disassembly.h"

/* Sets each region's `head` and `next`. A head gets the verdict for the whole function. If that is
 * VERDICT_TRACED, the function's instructions get MARK_ENTRY and MARK_EXIT. */
void function_bounds_find(struct disassembly *disassembly);
