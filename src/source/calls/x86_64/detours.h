/* Chooses which instructions move to trampolines, and where to write the jumps that lead there.
 *
 * An instruction that needs a hook must move. Wherever control could still reach a moved
 * instruction at its old address, there must be a detour: a five-byte jump to its copy. That jump
 * may only overwrite instructions that have moved too, so the set that moves grows until every
 * detour fits.
 *
 * Where only two bytes can be had, the detour is a short jump to an island: five unused bytes
 * nearby that hold the long jump. A call moves only as a last resort, since its copy has to fake
 * the return address, which the CPU then mispredicts. */
#pragma once

#include "source/calls/x86_64/disassembly.h"

#define JUMP_SIZE 5
#define SHORT_JUMP_SIZE 2

struct detour {
    const struct instruction *instruction;
    uint32_t island; /* Its address, or 0. */
};

struct detours {
    struct disassembly *disassembly;
    VEC(struct detour) placed;
    bool *is_spare;            /* For each byte of code: nothing will run there. */
    struct index_list flipped; /* Where the current function has changed `is_spare`, to undo it. */
};

void detours_init(struct detours *detours, struct disassembly *disassembly);
void detours_free(struct detours *detours);

/* Sets MARK_MOVED, and adds the function's detours. If they do not fit, it tries again without the
 * hooks at landing pads. False, with nothing moved, if they still do not. */
bool detours_place(struct detours *detours, const struct region *head);
