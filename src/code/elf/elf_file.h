/* Helpers over libelf. An Elf belongs to one thread; several may share a descriptor. */
#pragma once

#include <gelf.h>

#include "base/cursor.h"

#define BUILD_ID_TEXT_SIZE 129

/* NULL if it is not an ELF file. The file is read, never mapped, so that a program which truncates
 * it cannot kill the recorder with SIGBUS. */
Elf *elf_open(int fd);

/* The first section of that name that has contents. */
Elf_Scn *elf_section(Elf *elf, const char *name, GElf_Shdr *header);

struct cursor elf_section_bytes(Elf_Scn *section);

/* The address of the file's first loaded segment; or 0. */
uint64_t elf_first_address(int fd);

/* In hex; empty if there is none. */
void elf_build_id(Elf *elf, char text[BUILD_ID_TEXT_SIZE]);

/* Finds a symbol that the file defines and exports. A miss is quick, and reads little of it. */
bool elf_exported_symbol(Elf *elf, const char *name, GElf_Sym *symbol);
