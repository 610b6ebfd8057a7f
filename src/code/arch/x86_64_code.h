/* Reads x86-64 code that nothing describes. musl, for one, is built with neither CFI nor frame
 * pointers, and its assembly has symbols with no size. */
#pragma once

#include "code/arch/arch.h"

/* These are the members of struct arch that have the same names. */
bool x86_64_infer_frame(struct code_reader reader, uint64_t pc, bool is_in_call,
                        struct inferred_frame *frame);
uint64_t x86_64_function_size(struct cursor code);
