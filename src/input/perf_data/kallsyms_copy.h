/* Looks up the running kernel's functions in the copy of /proc/kallsyms that perf record leaves in
 * its build-id cache. The kernel formats that file anew for each reader, which takes longer than
 * all the rest of a short import. The copy can be searched, so only a little of it is read.
 *
 * It may date from an earlier boot, so it is believed only about the kernel's image, whose symbols
 * come first and are sorted, and never about modules. */
#pragma once

#include "code/symbols/symbols.h"

struct kallsyms_copy;

/* Where the running kernel has that symbol; 0 if it has none, or hides its addresses. */
uint64_t kallsyms_running_address(const char *name);

/* Takes the descriptor, which may be -1. Addresses will be those of a kernel that has the symbol
 * `anchor` at `anchor_address`. NULL if the copy has no address for that symbol. */
struct kallsyms_copy *kallsyms_copy_open(int fd, const char *anchor, uint64_t anchor_address);
void kallsyms_copy_free(struct kallsyms_copy *copy);

/* The name is NULL if the copy cannot tell. */
struct found_function kallsyms_copy_find(struct kallsyms_copy *copy, uint64_t address);
