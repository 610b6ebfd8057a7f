/* Function bounds from .eh_frame, which stripping leaves in place. */
#pragma once

#include <gelf.h>

#include "base/cursor.h"
#include "base/vec.h"

struct code_range {
    uint64_t start, size;
};

/* Sorted by start. */
NAMED_VEC(fde_table, struct code_range);

/* `exception_table` is the address of the function's LSDA, or 0. */
void fde_each(Elf *elf,
              void (*visit)(void *context, struct code_range range, uint64_t exception_table),
              void *context);

void fde_table_load(struct fde_table *table, Elf *elf);

/* The number in a DW_EH_PE encoding, before it is made relative to anything. */
uint64_t fde_read_encoded(struct cursor *cursor, uint8_t encoding, size_t word_size);

/* The range that holds `address`, or NULL. */
const struct code_range *fde_table_find(const struct fde_table *table, uint64_t address);
