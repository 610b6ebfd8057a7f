/* Reads options as shells and people hand them over, where getopt_long() alone would take them
 * wrongly. Each function works at getopt's `optind` and `optarg`. */
#pragma once

#include "cli/command.h"

struct option_words {
    const struct option_list *options;
    char **argv;
    VEC(char *) made; /* Values that are not in argv. The owner frees them. */
};

/* For before each getopt_long(). Fails for `-output`, which would be taken as `-o utput`. */
int option_check_dashes(const struct option_words *words, struct error *err);

/* Gives the value of the option that was just found, or NULL, and may take more words for it:
 *
 *     -p 12 13          As from $(pidof NAME).
 *     --calls parse     An optional value after a space, unless that word is the command.
 *     -o=FILE
 *     --output=~/FILE   Shells expand a tilde only at the start of a word.
 *
 * It fails if another option stands where the value should. */
int option_take_value(struct option_words *words, const struct option_spec *spec,
                      const char **value, struct error *err);

/* Each makes its error and returns -1. `next` is the word in the value's place, or NULL. */
int option_lacks_value(const struct option_spec *spec, const char *next, struct error *err);
int option_unknown(const struct option_words *words, const char *word, struct error *err);
