/* The tables of Maglev, the middle tier of V8 13 and 14. In V8 13 its code has no source positions,
 * and these are what shows the functions that were inlined at a call. */
#pragma once

#include "base/cursor.h"

#define DEEPEST_INLINING 64

/* A call at which the frame can be deoptimised. */
struct maglev_call {
    uint32_t offset; /* Of its return address. 0 if there is no such call. */
    uint32_t point;  /* Its number among the points of deoptimisation. */
};

/* Finds it in the safepoint table, by its return address or by that of its exit. */
struct maglev_call maglev_find_call(struct cursor table, uint32_t offset);

/* A translation tells V8 how to turn an optimised frame back into the interpreter's frames. This
 * gives the index among the code's literals of each one's function, outermost first, and returns
 * how many there are. 0 if there is no sound translation at that offset. */
size_t translation_functions(struct cursor translations, uint32_t offset,
                             uint32_t literals[DEEPEST_INLINING]);
