/* The running kernel's function names. */
#pragma once

#include <stdio.h>

#include "code/symbols/symbols.h"

/* From a file in the form of /proc/kallsyms. Never NULL; empty if the addresses are hidden. */
struct symbols *kernel_symbols_load(const char *path);

/* The same from a stream, which may be NULL. It closes it. */
struct symbols *kernel_symbols_read(FILE *file);

/* Whether kernel.kptr_restrict hides the addresses from this process. */
bool kernel_symbols_hidden(void);
