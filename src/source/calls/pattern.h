/* The patterns of --calls and --no-calls: globs over `module:function`. */
#pragma once

#include <stdbool.h>

struct pattern {
    const char *text;
    char *module;         /* NULL if it names none. The owner frees it. */
    const char *function; /* Never empty. */
    bool is_exclusion;
};

/* The text must outlive the pattern. */
void pattern_parse(struct pattern *pattern, const char *text, bool is_exclusion);

/* `program` is the name that the process goes by if the module is its executable; otherwise NULL.
 * With no module, a choice is for the executable, and an exclusion for every module. */
bool pattern_fits_module(const struct pattern *pattern, const char *path, const char *program);

bool pattern_fits_every_function(const struct pattern *pattern);

/* Either the name as a report shows it, or the symbol, may fit. */
bool pattern_fits_function(const struct pattern *pattern, const char *name, const char *symbol);
