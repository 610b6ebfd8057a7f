/* Gathers an ELF file's function names: from its symtab and dynsym, its separate debug file, its
 * MiniDebugInfo and its PLT. */
#pragma once

#include "code/process/root_folder.h"
#include "code/symbols/symbols.h"

/* Never NULL. `path` and `root`, which may be NULL, are used only to look for the debug file. */
struct symbols *elf_symbols_load(int fd, const char *path, const struct root_folder *root);
