/* The running kernel's function names. */
#pragma once

#include "code/symbols/symbols.h"

/* From a file in the form of /proc/kallsyms. Never NULL; empty if the addresses are hidden. */
struct symbols *kernel_symbols_load(const char *path);

/* Adds the function, if any, that one line of such a file gives. */
void kernel_symbols_add_line(struct symbols *symbols, const char *line);

/* Whether kernel.kptr_restrict hides the addresses from this process. */
bool kernel_symbols_hidden(void);
