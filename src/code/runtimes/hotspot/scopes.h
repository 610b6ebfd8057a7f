/* Which methods are running at an address in a compiled method: itself, and those inlined there.
 *
 * The VM keeps that for calls and safepoint polls, so it is exact for callers. Where a thread was
 * interrupted there is usually no record, and the nearest one is often of another method. There, an
 * inlined method is given only if the address is inside one of its loops. */
#pragma once

#include "code/runtimes/hotspot/blob.h"
#include "code/runtimes/hotspot/methods.h"

NAMED_VEC(place_list, uint64_t);

/* Appends their places, innermost first; at least one. Returns whether the VM has a record for
 * exactly this address. */
bool scopes_at(struct methods *methods, struct vm_layout *vm, const struct blob *blob, uint64_t pc,
               bool is_interrupted, struct place_list *places);
