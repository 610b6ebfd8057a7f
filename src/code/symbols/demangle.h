/* Turns symbols into the names that their programmers wrote. The caller frees each result. */
#pragma once

#include <stdbool.h>

/* Demangled, and without parameter types, Rust's hash or the suffix of a compiler's clone. */
char *demangle(const char *symbol);

/* The same, with a C++ function's parameter types. */
char *demangle_signature(const char *symbol);

/* Whether it is a piece of a function, entered from its own body, or a thunk that jumps to one. */
bool symbol_is_piece(const char *symbol);

/* The name that a recording shows, cut to MAX_NAME_SIZE. A runtime's names are not mangled. */
char *shown_name(const char *symbol, bool is_mangled);
