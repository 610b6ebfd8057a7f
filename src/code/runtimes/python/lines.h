/* Decodes the table that leads from a place in a code object's bytecode to its line. */
#pragma once

#include "base/cursor.h"

/* `table` is co_linetable, or co_lnotab in 3.9, and `offset` is in bytes. 0 if it has no line. */
uint32_t python_line(unsigned minor, struct cursor table, uint32_t first_line, int32_t offset);
