/* The DWARF expressions that real CFI uses: PLT entries, signal frames, realigned stacks and
 * hand-written assembly. There are no branches, so evaluation always ends. */
#pragma once

#include <elfutils/libdw.h>

#include "code/arch/arch.h"
#include "code/arch/stack_copy.h"

/* Fails on an unknown operation or register, and on memory outside the copy. */
bool dwarf_expression_evaluate(const Dwarf_Op *ops, size_t count, const struct regs *regs,
                               uint64_t cfa, const struct stack_copy *memory, uint64_t *result);
