#include "source/calls/pattern.h"

#include <fnmatch.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"

void pattern_parse(struct pattern *pattern, const char *text, bool is_exclusion)
{
    const char *colon = strchr(text, ':');
    bool has_module = colon && colon[1] != ':';
    const char *function = has_module ? colon + 1 : text;
    *pattern = (struct pattern){.text = text,
                                .module = has_module && colon > text
                                              ? must_format("%.*s", (int)(colon - text), text)
                                              : NULL,
                                .function = *function ? function : "*",
                                .is_exclusion = is_exclusion};
}

/* The version may be left off: libfoo stands for libfoo.so.1 and libfoo-1.2.so. */
static bool fits_file(const char *glob, const char *file)
{
    char *versioned = must_format("%s[.-]*", glob);
    bool fits = fnmatch(glob, file, 0) == 0 || fnmatch(versioned, file, 0) == 0;
    free(versioned);
    return fits;
}

bool pattern_fits_module(const struct pattern *pattern, const char *path, const char *program)
{
    if (!pattern->module)
        return program || pattern->is_exclusion;
    if (pattern->module[0] == '/')
        return fits_file(pattern->module, path);
    const char *glob = path_base(pattern->module);
    return fits_file(glob, path_base(path)) || (program && fnmatch(glob, program, 0) == 0);
}

bool pattern_fits_every_function(const struct pattern *pattern)
{
    return strcmp(pattern->function, "*") == 0;
}

bool pattern_fits_function(const struct pattern *pattern, const char *name, const char *symbol)
{
    /* The first is for names with brackets, such as operator[]. */
    return strcmp(pattern->function, name) == 0 || fnmatch(pattern->function, name, 0) == 0 ||
           (*symbol && strcmp(pattern->function, symbol) == 0);
}
