/* Finds Go's table in an ELF file, through the runtime's own description of the module. So it does
 * not matter how the program was linked or stripped. */
#pragma once

#include <gelf.h>

#include "code/elf/debug_lines.h"
#include "code/runtimes/go/pclntab.h"

struct go_file {
    struct pclntab table;
    uint64_t bss, bss_end;
    void *table_bytes, *funcdata_bytes;
};

bool go_file_is_go(Elf *elf);

/* NULL if the file has no table that can be read. The descriptor is not kept. */
struct go_file *go_file_open(int fd);
void go_file_close(struct go_file *file);

/* As debug_lines_find(). */
size_t go_file_lines(const struct go_file *file, uint64_t address,
                     struct debug_frame frames[MAX_INLINE_DEPTH]);
