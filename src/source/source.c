#include "source/source.h"

#include <stdarg.h>
#include <stdio.h>

#include "source/perf/perf_source.h"

const struct source_type *const source_types[] = {&perf_source_type, NULL};

void source_note(const struct source_host *host, const char *format, ...)
{
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    host->note(host->context, text);
}
