/* Gathers an ELF file's function names: from its symtab and dynsym, its separate debug file, its
 * MiniDebugInfo and its PLT. */
#pragma once

#include "code/symbols/symbols.h"

/* Never NULL. Either descriptor may be -1. */
struct symbols *elf_symbols_load(int fd, int debug_fd);
