/* Finds functions by the names that people write: `parse`, `ns::Parser::run`, `Parser::run(int)`,
 * `libfoo:parse`. A name also stands for its overloads, template instances and compiler clones. */
#pragma once

#include "code/module.h"

struct function_query {
    char *module; /* NULL for any. */
    char *name;
    char *word; /* A part of the name that its mangled form must hold too. */
};

void function_query_parse(struct function_query *query, const char *text);
void function_query_free(struct function_query *query);

/* By its path or file name, by that without "lib" or the version, or by a glob. */
bool function_query_fits_module(const struct function_query *query, const struct module *module);

NAMED_VEC(symbol_list, struct symbol);

/* Appends the module's matching functions, one for each address. */
void function_query_find(const struct function_query *query, struct module *module,
                         struct symbol_list *found);

#define MAX_SUGGESTIONS 3

/* The names nearest to a query, best first. All zeros is an empty one. */
struct suggestions {
    struct {
        char *name;
        size_t distance;
    } items[MAX_SUGGESTIONS];
    size_t count;
    bool is_surely_a_typo; /* The best is so close that the query must be a typing error. */
};

void function_query_suggest(const struct function_query *query, struct module *module,
                            struct suggestions *suggestions);

/* "; did you mean a, b or c?", or empty. Frees the suggestions. */
char *suggestions_finish(struct suggestions *suggestions);
