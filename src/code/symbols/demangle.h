#pragma once

/* A symbol as its programmer wrote it: demangled, and without parameter types, Rust's hash or the
 * suffix of a compiler's clone. The caller frees the result. */
char *demangle(const char *symbol);

/* The same, with a C++ function's parameter types. */
char *demangle_signature(const char *symbol);
