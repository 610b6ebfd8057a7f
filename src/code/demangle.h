#pragma once

/* A C++ or Rust symbol as people write it, without parameter types or hash; any other unchanged.
 * The caller frees the result. */
char *demangle(const char *symbol);
