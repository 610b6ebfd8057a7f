/* Whether a thread may read the CPU's counter. It can give that up, with PR_SET_TSC or seccomp's
 * strict mode, and a read then raises SIGSEGV, even in the vDSO's clocks. Its new threads inherit
 * that. Such a thread must write no events.
 *
 * A library that links this module has to see the program's calls of prctl(). Nothing here changes
 * errno, or makes a system call in a program that leaves the counter alone. */
#pragma once

#include <stdbool.h>

/* Ask before a thread takes a ring. False also counts one event as lost. */
bool counter_access_check(void);

/* The same, with nothing counted. */
bool counter_access_is_allowed(void);

/* Call these around a prctl(). If the first returns true, the counter is about to go, and the
 * thread must end its rings. */
bool counter_access_before(int option, unsigned long value);
void counter_access_after(int option, unsigned long value, bool has_failed);
