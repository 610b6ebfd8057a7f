/* Locked memory that is held back from rings. The kernel does not say how much is left, so the only
 * way to leave some is to take it while the others are mapped. */
#pragma once

#include "source/perf/rings/ring.h"

/* Does nothing if `spare` is held already. False if there is not that much. The size is a power of
 * two, and ring_unmap() gives it back. */
bool spare_hold(struct ring *spare, size_t size);
