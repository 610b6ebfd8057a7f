/* The running kernel's function names. */
#pragma once

#include "code/symbols/symbols.h"

/* From a file in the form of /proc/kallsyms. Never NULL; empty if the addresses are hidden. */
struct symbols *kernel_symbols_load(const char *path);

/* Adds the function, if any, that one line of such a file gives. */
void kernel_symbols_add_line(struct symbols *symbols, const char *line);

/* Adds the function that is at an address now, if there is one and it is not the last that was
 * added. `namer_fd` is an eBPF program that answers a kernel_question. It takes microseconds, where
 * the kernel takes a tenth of a second to print all of its names. */
void kernel_symbols_ask(struct symbols *symbols, int namer_fd, uint64_t address);

/* Whether kernel.kptr_restrict hides the addresses from this process. */
bool kernel_symbols_hidden(void);
