/* Finds every instruction that control can reach other than by falling through: the targets of
 * jumps and calls, return addresses, the cases of jump tables, code pointers in data, and landing
 * pads.
 *
 * It errs on the side of finding too many. To miss one could crash the program, while a number that
 * merely looks like an address only leaves less room for patches. */
#pragma once

#include "source/calls/x86_64/disassembly.h"

/* Sets the marks up to MARK_DEAD, and MARK_LANDING_PAD, and each region's `is_called`,
 * `is_jumped_to` and `is_branched_to`. */
void branch_targets_find(struct disassembly *disassembly);
