/* Opens a file's DWARF with libdw, and makes up for what libdw lacks. */
#pragma once

#include <elfutils/libdw.h>

/* NULL if `elf` is. Sections that are compressed with zstd are unpacked here,
 * since libelf does that only from 0.189 on, and only if it was built to.
 *
 * libdw reads every section at once. With `only`, such as ".debug_frame", the other sections of
 * DWARF are hidden from it, and from any later user of `elf`. */
struct dwarf_file *dwarf_file_open(Elf *elf, const char *only);

/* Both accept NULL. The first gives NULL if libdw can read nothing, as of a .dwp file; the sections
 * stay unpacked all the same. Close it before the Elf is ended. */
Dwarf *dwarf_file_get(const struct dwarf_file *file);
void dwarf_file_close(struct dwarf_file *file);

/* Whether each section of strings ends with a NUL. libdw 0.188 reads past one that does not. */
bool dwarf_strings_are_terminated(Dwarf *dwarf);
