/* mlockall() for a program that has our mappings in it.
 *
 * The kernel counts a process's whole address space against RLIMIT_MEMLOCK, so our rings could make
 * the call fail, or use up what the program means to lock later. This locks everything else. Rings
 * that are taken afterwards grow from a mapping that is not locked, so they do not count either. */
#pragma once

#include <stdint.h>

/* Returns what mlockall() would. It leaves out the memfds of all our libraries, and the addresses
 * from `own_start` to `own_end`. With no limit, or no /proc, it is the plain system call. */
int memory_lock_all(int flags, uintptr_t own_start, uintptr_t own_end);
