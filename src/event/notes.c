#include "event/notes.h"

#include <stdarg.h>
#include <stdio.h>

void note_send(struct note_sink notes, const char *format, ...)
{
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    notes.accept(notes.context, text);
}
