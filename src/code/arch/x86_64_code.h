/* Reads x86-64 code that nothing describes. musl, for one, is built with neither CFI nor frame
 * pointers, and its assembly has symbols with no size. */
#pragma once

#include "code/arch/arch.h"

/* The flags' bit in perf's mask of registers, and the spare register that they are read into. */
enum { X86_64_PERF_FLAGS = 9, X86_64_FLAGS = 31 };

/* These are the members of struct arch that have the same names. */
bool x86_64_infer_frame(struct code_reader reader, uint64_t pc, bool is_in_call,
                        struct inferred_frame *frame);
uint64_t x86_64_function_size(struct cursor code);

/* The frame that a function has made by the end of `code`, which is the start of its prologue. */
bool x86_64_frame_after(struct cursor code, struct inferred_frame *frame);

enum code_mark { CODE_STOPS = 1, CODE_REACHED = 2 };

/* `marks` has a byte for each byte of `code`. This sets CODE_REACHED on the instructions that can
 * follow the one at offset `from`, and goes on past none that has CODE_STOPS. It gives up after a
 * few thousand. */
void x86_64_mark_reachable(struct cursor code, uint64_t from, uint8_t *marks);
