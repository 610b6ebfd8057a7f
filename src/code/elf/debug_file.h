/* Finds the separate file with the symbols and DWARF that were stripped from an ELF file. Each
 * function returns a descriptor for the caller to close, or -1. */
#pragma once

#include <gelf.h>

#include "code/process/root_folder.h"

/* By build id or by .gnu_debuglink: beside the file, under /usr/lib/debug, and under each folder in
 * $REARVIEW_DEBUG_DIRS. A file from another build is passed over. It looks in `inside` first,
 * unless that is NULL. */
int debug_file_open(Elf *elf, const char *path, const struct root_folder *inside);

/* The same, when the file itself is not at hand. The id is in hex. */
int debug_file_open_by_id(const char *build_id);

/* MiniDebugInfo: the compressed ELF file in .gnu_debugdata. */
int debug_file_open_embedded(Elf *elf);
