#include "event/plumbing.h"

#include <fnmatch.h>

#include "base/file.h"

static bool has_prefix(const char *text, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (strncmp(text, *prefixes, strlen(*prefixes)) == 0)
            return true;
    return false;
}

enum frame_rank frame_rank(const struct catalog *catalog, uint32_t stack)
{
    static const char *const runtime_modules[] = {
        "libc.so", "libc-",    "libc++",   "libstdc++", "libpthread", "libm.so", "libgcc_s",
        "librt.",  "ld-linux", "ld-musl-", "[vdso]",    "libasan",    "libstd-", NULL};
    /* These are linked into the program itself. */
    static const char *const runtime_functions[] = {
        "__",      "_start",  "pthread_", "std::",    "<std::", "core::",
        "<core::", "alloc::", "<alloc::", "runtime.", NULL};
    /* Go's library: the part that its threads and waits go through, and then its large packages. */
    static const char *const go_runtime[] = {
        "syscall.", "internal/", "runtime/", "sync.",    "time.", "os.",       "io.",
        "bufio.",   "net.",      "context.", "reflect.", "_cgo",  "crosscall", NULL};
    static const char *const go_library[] = {"net/",      "crypto/", "encoding/", "compress/",
                                             "database/", "os/",     "fmt.",      NULL};
    static const char *const system_folders[] = {"/usr/lib", "/lib", NULL};

    const struct function *function = stack_function(catalog, stack);
    const struct module_name *module = stack_module(catalog, stack);
    if (module->has_places)
        return function->kind == KIND_PROGRAM   ? FRAME_OF_PROGRAM
               : function->kind == KIND_LIBRARY ? FRAME_OF_LIBRARY
                                                : FRAME_OF_RUNTIME;
    if (stack <= STACK_CUT || !function->module || module->is_kernel || module->is_plumbing ||
        function->is_nameless || has_prefix(path_base(module->path), runtime_modules) ||
        has_prefix(function->name, runtime_functions) || has_prefix(function->name, go_runtime))
        return FRAME_OF_RUNTIME;
    if (has_prefix(function->name, go_library))
        return FRAME_OF_LIBRARY;
    return has_prefix(module->path, system_folders) && strstr(path_base(module->path), ".so")
               ? FRAME_OF_LIBRARY
               : FRAME_OF_PROGRAM;
}

/* A program's own wrapper, such as WaitLatch or aeApiPoll, says no more than the system call. */
static bool only_waits(const char *name)
{
    size_t length = strlen(name);
    return strncmp(name, "Wait", 4) == 0 || strstr(name, "epoll") ||
           (length >= 4 && strcasecmp(name + length - 4, "poll") == 0);
}

uint32_t stack_own_part(const struct catalog *catalog, uint32_t stack)
{
    uint32_t in_library = 0;
    for (; stack; stack = catalog->stacks.items[stack].parent) {
        enum frame_rank rank = frame_rank(catalog, stack);
        if (only_waits(stack_function(catalog, stack)->name))
            continue;
        /* A program whose main() only starts a library's loop is told better by the library. */
        if (rank == FRAME_OF_PROGRAM)
            return in_library && strcmp(stack_function(catalog, stack)->name, "main") == 0
                       ? in_library
                       : stack;
        if (rank == FRAME_OF_LIBRARY && !in_library)
            in_library = stack;
    }
    return in_library;
}

bool function_only_dispatches(const struct function *function)
{
    static const char *const patterns[] = {
        /* CPython */
        "*[Vv]ectorcall*", "_PyObject_MakeTpCall", "*PyObject_Call*", "cfunction_call", "_PyEval_*",
        /* V8 */
        "Builtins_*CEntry*", "Builtins_*Handler", "Builtins_Interpreter*", "Builtins_Baseline*",
        "Builtins_Call*"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], function->name, 0) == 0)
            return true;
    return function->is_nameless;
}
