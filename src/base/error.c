#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_fill(struct error *err, bool usage, const char *format, ...)
{
    /* The arguments may include the old text, and callers may still need errno. */
    int saved_errno = errno;
    char text[sizeof err->text];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    memcpy(err->text, text, sizeof text);
    err->usage = usage;
    errno = saved_errno;
}
