/* Finds functions by the names that people write: `parse`, `ns::Parser::run`, `Parser::run(int)`,
 * `libfoo:parse`, `libfoo.so+0x1f40`. A name also stands for its overloads, template instances and
 * compiler clones.
 *
 * A single word also finds a function in a class or namespace, in a module that has no function of
 * just that name. That is not tried in the system's libraries, or for a name in the C library,
 * unless the module is named. */
#pragma once

#include "code/module.h"
#include "code/symbols/function_name.h"

struct function_query {
    char *module; /* NULL for any. */
    char *name;
    char *word; /* A part of the name that its mangled form must hold too. */
    struct function_name parts;
    uint64_t address; /* Of MODULE+0xADDRESS; otherwise 0. */
};

void function_query_parse(struct function_query *query, const char *text);
void function_query_free(struct function_query *query);

/* By its path or file name, by that without "lib" or the version, or by a glob. */
bool function_query_fits_module(const struct function_query *query, const struct module *module);

/* Whether it is a shared library that the system installed. */
bool module_is_system_library(const struct module *module);

NAMED_VEC(symbol_list, struct symbol);

/* Appends the module's matching functions, one for each address. For an address that is not a
 * function's start, the size is 0. */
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
