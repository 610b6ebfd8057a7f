/* A command is a table of options and a function. Parsing and --help both come from the table. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* How an option's value is read, and so the type of the field that it goes to. */
enum option_kind {
    OPTION_FLAG,  /* bool */
    OPTION_TEXT,  /* const char * */
    OPTION_COUNT, /* uint64_t, as are the next two. Zero is refused, so it means "not given". */
    OPTION_DURATION,
    OPTION_SIZE,
    OPTION_DELAY,       /* uint64_t: a duration that may be zero. */
    OPTION_TEXTS,       /* struct option_texts: it may be given several times. */
    OPTION_MAYBE_TEXTS, /* The same, as --name=VALUE or, for an empty text, --name alone. */
    OPTION_PAIR,        /* const char *[2]: it takes two values. */
};

#define MAX_REPEATS 64

struct option_texts {
    const char *items[MAX_REPEATS + 1]; /* Ends with NULL. */
    size_t count;
};

struct option_spec {
    char letter; /* 0 for none. */
    /* Bash completes by `value_name`: files for FILE, users for USER and so on. For CLOCK, FORMAT,
     * KIND, MODE and WHAT it offers the list in `help`, which must read "a, b or c". */
    const char *name, *value_name;
    enum option_kind kind;
    size_t offset; /* Of its field in the command's settings. */
    const char *help;
};

struct command {
    const char *name, *operands, *summary, *examples;
    const char *link; /* If not NULL, the program is this command when it is run by that name. */
    const struct option_spec *options; /* Ends with a NULL name. */
    size_t settings_size;
    unsigned min_operands, max_operands;
    bool operands_are_a_command; /* Then the first of them ends the options. */

    /* Returns the exit status, or -1. The operands end with NULL. */
    int (*run)(void *settings, char **operands, struct error *err);
};

/* Parses the arguments that follow argv[0], and runs the command or prints its help. */
int command_run(const struct command *command, int argc, char **argv, struct error *err);
