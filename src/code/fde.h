/* Function bounds from .eh_frame, which stripping leaves in place. */
#pragma once

#include <gelf.h>

#include "base/vec.h"

struct code_range {
    uint64_t start, size;
};

/* Sorted by start. */
struct fde_table {
    struct code_range *items;
    size_t count, capacity;
};

void fde_table_load(struct fde_table *table, Elf *elf);

/* The range that holds `address`, or NULL. */
const struct code_range *fde_table_find(const struct fde_table *table, uint64_t address);
