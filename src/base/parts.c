#include "base/parts.h"

#include <libgen.h>
#include <stdlib.h>

#include "base/alloc.h"

char *part_path(const char *folder, const char *name, struct error *err)
{
    char *program = realpath("/proc/self/exe", NULL);
    const char *home = program ? dirname(program) : ".";
    char *built = must_format("%s/runtime/%s/%s", home, folder, name);
    char *installed = must_format("%s/" REARVIEW_PARTS_FROM_BINDIR "/%s", home, name);
    char *found = realpath(built, NULL) ?: realpath(installed, NULL);
    if (!found)
        error_fill(err, false, "a part of Rearview is missing: %s; install Rearview again",
                   installed);
    free(installed);
    free(built);
    free(program);
    return found;
}
