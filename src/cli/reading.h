/* What the commands that read a recording share. */
#pragma once

#include "analysis/between.h"
#include "input/lines.h"

/* For a command whose settings have a `struct between between`. */
#define BETWEEN_OPTION(settings)                                              \
    {                                                                         \
        0, "between", "A B", OPTION_PAIR, offsetof(settings, between.edges),  \
            "Only this range: start, end, a marker's number or name, or 1.5s" \
    }

/* For a command whose settings have a `const char *symfs`. */
#define SYMFS_OPTION(settings)                                          \
    {                                                                   \
        0, "symfs", "DIR", OPTION_TEXT, offsetof(settings, symfs),      \
            "Look in DIR first for binaries, for perf.data and --lines" \
    }

/* For a command whose settings have a `const char *metrics_folder`, which goes to its input. */
#define METRICS_OPTION(settings)                                                  \
    {                                                                             \
        0, "metrics-dir", "DIR", OPTION_TEXT, offsetof(settings, metrics_folder), \
            "Where Intel's oa-*.xml files are, for an i915 recording"             \
    }

/* For a command whose settings have a `bool lines`. It passes that to input_want_lines(). */
#define LINES_OPTION(settings)                                              \
    {                                                                       \
        0, "lines", NULL, OPTION_FLAG, offsetof(settings, lines),           \
            "Add source lines and inlined calls, where there is debug info" \
    }

/* As input_open(), and with a progress bar from now on. `symfs` may be NULL. */
struct input *reading_open(const char *path, bool rereadable, const char *symfs, struct error *err);

/* Prints the input's warnings, and closes it. */
void reading_finish(struct input *input);
