#include "base/say.h"

#include <stdarg.h>
#include <string.h>

#include "base/alloc.h"
#include "base/progress.h"
#include "base/style.h"
#include "base/text.h"

#define WARNING "warning:"

__attribute__((format(printf, 2, 0))) static void say_in(enum style style, const char *format,
                                                         va_list args)
{
    char text[2048];
    vsnprintf(text, sizeof text, format, args);
    char *safe = text_printable(text);
    char *line = must_format("%srearview:%s %s\n", style ? style_code(stderr, style) : "",
                             style ? style_code(stderr, STYLE_PLAIN) : "", safe);
    progress_print_above(line);
    free(line);
    free(safe);
}

void say(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    say_in(strncmp(format, WARNING, strlen(WARNING)) == 0 ? STYLE_WARNING : STYLE_PLAIN, format,
           args);
    va_end(args);
}

void say_error(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    say_in(STYLE_ERROR, format, args);
    va_end(args);
}
