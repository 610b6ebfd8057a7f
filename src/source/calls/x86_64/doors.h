/* Chooses which instructions move to trampolines. Those that need a hook must. Wherever control
 * would then reach a moved instruction in its old place, there must be a door: a jump of five
 * bytes, written over instructions that have moved too. So what moves grows until every door fits.
 *
 * Where only two bytes can be had, the door is a short jump to an island: five spare bytes nearby
 * that hold the long one. A call moves only as a last resort, since its copy has to fake the return
 * address, which the CPU then mispredicts. */
#pragma once

#include "source/calls/x86_64/listing.h"

#define JUMP_SIZE 5
#define SHORT_JUMP_SIZE 2

struct door {
    const struct instruction *instruction;
    uint32_t island; /* Its address, or 0. */
};

struct doors {
    struct listing *listing;
    VEC(struct door) placed;
    bool *is_spare;            /* For each byte of code: nothing will run there. */
    struct index_list flipped; /* The bytes changed in that for the function at hand. */
};

void doors_init(struct doors *doors, struct listing *listing);
void doors_free(struct doors *doors);

/* Sets MARK_MOVED, and adds the function's doors. False, with nothing done, if they do not fit.
 * Its landings are given up first. */
bool doors_place(struct doors *doors, const struct piece *body);
