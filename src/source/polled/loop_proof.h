/* Follows every way through a function's code, from the return of one of its calls. This needs
 * Zydis, and so x86-64. Elsewhere, and where a way cannot be followed, nothing is proved. */
#pragma once

#include "code/module.h"
#include "event/event.h"

struct loop_proof {
    bool has_no_loop; /* No way leads back to the call. */

    /* A bit, by DWARF's number, for each preserved register that counts the calls: every way back
     * adds to it, or every way subtracts, and nothing else writes to it. */
    uint64_t counters;
};

struct loop_proof loop_prove(const struct frame *caller, const struct code_range *function);
