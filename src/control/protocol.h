/* What passes over a recorder's control socket, NAME.sock.
 *
 * A request is "VERB STAMP TEXT" and a NUL; a dump may come with a descriptor. The answer is "+" or
 * "-", some text, and the end of the connection. For a dump to a descriptor, the text is the errno
 * of the write, or 0. */
#pragma once

#include <time.h>

#define CONTROL_MAX_TEXT 1000
#define CONTROL_MAX_REQUEST (CONTROL_MAX_TEXT + 40)
#define CONTROL_MAX_ANSWER 65536

/* A request's timestamp is on this clock, whichever one the recording uses. */
#define CONTROL_CLOCK CLOCK_BOOTTIME

enum control_verb { CONTROL_MARK, CONTROL_DUMP, CONTROL_STATUS, CONTROL_STOP, CONTROL_VERB_COUNT };

static inline const char *control_verb_name(enum control_verb verb)
{
    static const char *const names[] = {"mark", "dump", "status", "stop"};
    return names[verb];
}
