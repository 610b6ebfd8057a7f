/* The description of a command-line option. A command has a table of them, and so does each source
 * of `record`. cli/command.c parses by those tables, and makes --help from them. */
#pragma once

#include <stddef.h>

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
    size_t offset; /* Of its field in the struct that the table fills in. */
    const char *help;
};
