/* Go's functions begin with their package's import path, which can fill a line by itself. */
#pragma once

#include <string.h>

/* "github.com/a/b/pkg.(*T).Run" gives "pkg.(*T).Run", which still names it to a trigger. A path
 * that starts with no host, such as net/http, is short and stays. So does any other language's
 * name. */
static inline const char *without_import_path(const char *name)
{
    size_t end = strcspn(name, " ([<:"), host = strcspn(name, "/");
    const char *last = memrchr(name, '/', end);
    return last && memchr(name, '.', host) && *name != '.' && strchr(last, '.') ? last + 1 : name;
}
