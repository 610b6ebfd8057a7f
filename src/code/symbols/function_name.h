/* A function's name, taken apart so that the ways of writing it can be compared: C++'s
 * `ns::Box<int>::get(char) const`, Rust's `<a::Type as b::Trait>::run`, Go's `pkg.(*Type).Run`.
 * What an author does not write is left out: ABI tags, and anonymous and library-version
 * namespaces. Any text can be parsed. */
#pragma once

#include <stdbool.h>

#include "base/vec.h"

struct name_part {
    char *word;
    char *arguments; /* Of a template, or NULL. */
};

NAMED_VEC(name_path, struct name_part);

struct function_name {
    struct name_path path;  /* Outermost first. */
    struct name_path trait; /* For a Rust method: the same through its trait. Otherwise empty. */
    char *parameters;       /* Or NULL. */
};

void function_name_parse(struct function_name *name, const char *text);
void function_name_free(struct function_name *name);

enum name_match {
    MATCH_NONE,
    MATCH_LOOSE, /* A single word is the last of several. */
    MATCH_EXACT, /* It is the whole name, or several words that end it. */
};

/* Template arguments and parameters count only where `wanted` has them. */
enum name_match function_name_match(const struct function_name *wanted,
                                    const struct function_name *name);
