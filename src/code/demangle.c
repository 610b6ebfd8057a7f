#include "code/demangle.h"

#include <libiberty/demangle.h>
#include <string.h>

#include "base/alloc.h"

char *demangle(const char *symbol)
{
    if (symbol[0] != '_' || (symbol[1] != 'Z' && symbol[1] != 'R'))
        return must_strdup(symbol);
    int size = (int)strcspn(symbol, "@");
    char *bare = must_format("%.*s", size, symbol);
    /* Rust's older scheme is also valid C++, so Rust goes first. */
    char *name = rust_demangle(bare, DMGL_NO_OPTS);
    if (!name)
        name = cplus_demangle_v3(bare, DMGL_ANSI);
    char *result = must_format("%s%s", name ? name : bare, symbol + size);
    free(name);
    free(bare);
    return result;
}
