/* A command is a table of options and a function. Parsing and --help both come from the table. */
#pragma once

#include "base/error.h"
#include "base/options.h"
#include "base/vec.h"

NAMED_VEC(option_list, struct option_spec);

/* A heading in --help. */
struct option_group {
    const char *title;
    const char *names; /* Of long options, as globs that are separated by spaces. */
};

struct command {
    const char *name, *operands, *summary, *examples;
    const char *link; /* If not NULL, the program is this command when it is run by that name. */
    const struct option_spec *options; /* Ends with a NULL name. */
    size_t settings_size;

    /* In place of those two, for a command whose options come from several tables. It appends the
     * options, and returns the size of the settings. */
    size_t (*gather_options)(struct option_list *options);

    /* If not NULL, --help lists each option in the first of these that names it. It ends with a
     * NULL title. */
    const struct option_group *groups;

    unsigned min_operands, max_operands;
    bool operands_are_a_command; /* Then the first of them ends the options. */

    /* Returns the exit status, or -1. The operands end with NULL. */
    int (*run)(void *settings, char **operands, struct error *err);
};

/* Appends the command's options, and returns the size of its settings. */
size_t command_options(const struct command *command, struct option_list *options);

/* Puts the options in the order of --help. Returns the heading that goes before each, or NULL, and
 * then the same for -h. The caller frees the array. */
const char **command_group_options(const struct command *command, struct option_list *options);

/* Appends a table whose struct lies at `offset` in the settings. The table may be NULL. */
void option_list_add(struct option_list *options, const struct option_spec *table, size_t offset);

/* Parses the arguments that follow argv[0], and runs the command or prints its help. */
int command_run(const struct command *command, int argc, char **argv, struct error *err);
