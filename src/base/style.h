/* Colour and bold, for terminals only. A $NO_COLOR that is not empty turns them off. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

enum style { STYLE_PLAIN, STYLE_HEADING, STYLE_WARNING, STYLE_ERROR };

/* Whether it is a terminal that understands escape sequences, going by $TERM. */
bool is_capable_terminal(int fd);

/* What to print to `out` to change to that style. It is empty where there is to be no colour. */
const char *style_code(FILE *out, enum style style);
