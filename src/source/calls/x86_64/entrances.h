/* Finds every instruction that control can reach other than from the one before it. It errs on the
 * side of finding too many: a number that merely looks like an address costs only some room. */
#pragma once

#include "source/calls/x86_64/listing.h"

/* Sets the marks up to MARK_DEAD, and MARK_LANDING, and says how each piece is entered. */
void entrances_find(struct listing *listing);
