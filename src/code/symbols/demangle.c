#include "code/symbols/demangle.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <string.h>

#include "code/symbols/symbols.h"

/* gfortran writes a module's procedure as __module_MOD_procedure. */
#define FORTRAN_MODULE "_MOD_"

/* Compilers add these to the copies and pieces that they make of a function. */
static size_t size_without_clone_suffix(const char *symbol, size_t size)
{
    static const char *const suffixes[] = {".constprop.", ".isra.", ".part.",     ".cold",
                                           ".lto_priv.",  ".llvm.", ".localalias"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        const char *found = memmem(symbol, size, suffixes[i], strlen(suffixes[i]));
        /* Go's names have dots of their own. */
        if (found && found > symbol && !isalpha((unsigned char)found[strlen(suffixes[i])]))
            size = (size_t)(found - symbol);
    }
    return size;
}

static char *demangle_with(const char *symbol, int options)
{
    const char *plt = symbol + strcspn(symbol, "@");
    char *bare =
        must_format("%.*s", (int)size_without_clone_suffix(symbol, (size_t)(plt - symbol)), symbol);
    char *name = NULL;
    if (bare[0] == '_' && (bare[1] == 'Z' || bare[1] == 'R')) {
        /* Rust's older scheme is also valid C++, so Rust goes first. */
        name = rust_demangle(bare, DMGL_NO_OPTS) ?: cplus_demangle_v3(bare, options);
    } else if (bare[0] == '_' && bare[1] == 'D' && isdigit((unsigned char)bare[2])) {
        name = dlang_demangle(bare, options);
        if (name && !(options & DMGL_PARAMS) && !strstr(name, "!("))
            name[strcspn(name, "(")] = '\0';
    } else if (bare[0] == '_' && bare[1] == '_' && strstr(bare + 2, FORTRAN_MODULE)) {
        const char *end = strstr(bare + 2, FORTRAN_MODULE);
        name =
            must_format("%.*s::%s", (int)(end - bare - 2), bare + 2, end + strlen(FORTRAN_MODULE));
    }
    char *result = must_format("%s%s", name ?: bare, plt);
    free(name);
    free(bare);
    return result;
}

char *demangle(const char *symbol)
{
    return demangle_with(symbol, DMGL_ANSI);
}

char *demangle_signature(const char *symbol)
{
    return demangle_with(symbol, DMGL_ANSI | DMGL_PARAMS | DMGL_RET_DROP);
}

bool symbol_is_piece(const char *symbol)
{
    const char *cold = strstr(symbol, ".cold");
    return strstr(symbol, ".part.") || (cold && strchr(".", cold[strlen(".cold")])) ||
           strncmp(symbol, "_ZT", 3) == 0;
}

char *shown_name(const char *symbol, bool is_mangled)
{
    char *name = is_mangled ? demangle(symbol) : must_strdup(symbol);
    name[strnlen(name, MAX_NAME_SIZE)] = '\0';
    return name;
}
