/* What one hit of a breakpoint costs the thread that takes it. That is about 1 us on bare metal,
 * and up to twenty times as much in a virtual machine, so it is measured. */
#pragma once

#include <stdint.h>

/* Takes a few dozen hits in the calling thread. */
uint64_t trap_cost_ns(void);
