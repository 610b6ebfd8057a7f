/* What the commands that read a recording share. */
#pragma once

#include "analysis/report.h"

/* For a command whose settings have a `struct between between`. */
#define BETWEEN_OPTION(settings)                                              \
    {                                                                         \
        0, "between", "A B", OPTION_PAIR, offsetof(settings, between.edges),  \
            "Only this range: start, end, a marker's number or name, or 1.5s" \
    }

/* Prints the input's warnings, and closes it. */
void reading_finish(struct input *input);
