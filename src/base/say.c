#include "base/say.h"

#include <stdarg.h>

#include "base/alloc.h"
#include "base/progress.h"
#include "base/text.h"

void say_block(const char *lines)
{
    progress_print_above(lines);
}

void say(const char *format, ...)
{
    char text[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    char *safe = text_printable(text);
    char *line = must_format("rearview: %s\n", safe);
    say_block(line);
    free(line);
    free(safe);
}
