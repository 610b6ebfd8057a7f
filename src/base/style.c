#include "base/style.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool is_capable_terminal(int fd)
{
    return strcmp(getenv("TERM") ?: "", "dumb") != 0 && isatty(fd);
}

const char *style_code(FILE *out, enum style style)
{
    static const char *const codes[] = {[STYLE_PLAIN] = "\033[0m",
                                        [STYLE_HEADING] = "\033[1m",
                                        [STYLE_WARNING] = "\033[33m",
                                        [STYLE_ERROR] = "\033[1;31m"};
    const char *refusal = getenv("NO_COLOR");
    int saved = errno; /* The caller may be about to print it. */
    bool is_wanted = !(refusal && *refusal) && is_capable_terminal(fileno(out));
    errno = saved;
    return is_wanted ? codes[style] : "";
}
