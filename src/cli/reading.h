/* What the commands that read a recording share. */
#pragma once

#include "analysis/report.h"

/* For a command whose settings have a `struct between between`. */
#define BETWEEN_OPTION(settings)                                              \
    {                                                                         \
        0, "between", "A B", OPTION_PAIR, offsetof(settings, between.edges),  \
            "Only this range: start, end, a marker's number or name, or 1.5s" \
    }

/* For a command whose settings have a `const char *symfs`. */
#define SYMFS_OPTION(settings)                                               \
    {                                                                        \
        0, "symfs", "DIR", OPTION_TEXT, offsetof(settings, symfs),           \
            "Look in DIR first for the binaries that a perf.data file names" \
    }

/* As input_open(). `symfs` may be NULL. */
struct input *reading_open(const char *path, bool rereadable, const char *symfs, struct error *err);

/* Prints the input's warnings, and closes it. */
void reading_finish(struct input *input);
