#include "code/symbols/function_query.h"

#include <ctype.h>
#include <fnmatch.h>

#include "base/file.h"
#include "base/text.h"
#include "code/symbols/demangle.h"

/* Below this length, unrelated names lie close together: work and fork. */
#define SHORTEST_TELLING_NAME 8

static bool is_word_character(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

/* A copy without spaces and, with `simplify`, without template arguments and ABI tags. */
static char *squeezed(const char *name, bool simplify)
{
    char *copy = must_strdup(name), *out = copy;
    simplify &= name[0] != '<' && !strstr(name, "operator");
    for (int depth = 0; *name; name++) {
        depth += simplify && (*name == '<' || *name == '[');
        if (!depth && *name != ' ')
            *out++ = *name;
        depth -= depth && (*name == '>' || *name == ']');
    }
    *out = '\0';
    return copy;
}

/* The last identifier before any parameters. */
static char *last_word(const char *name)
{
    char *plain = squeezed(name, true), *end = plain + strcspn(plain, "("), *start = end;
    while (start > plain && is_word_character(start[-1]))
        start--;
    /* Operators, and some of the standard library's classes, are mangled to codes. */
    bool is_coded = strstr(name, "operator") || strncmp(name, "std::", 5) == 0;
    char *word = must_format("%.*s", is_coded ? 0 : (int)(end - start), start);
    free(plain);
    return word;
}

void function_query_parse(struct function_query *query, const char *text)
{
    const char *colon = strchr(text, ':');
    bool has_module =
        colon && colon > text && colon[1] != ':' && !memchr(text, '[', (size_t)(colon - text));
    query->module = has_module ? must_format("%.*s", (int)(colon - text), text) : NULL;
    query->name = squeezed(has_module ? colon + 1 : text, false);
    query->word = last_word(query->name);
}

void function_query_free(struct function_query *query)
{
    free(query->module);
    free(query->name);
    free(query->word);
}

static bool is_stem_of(const char *stem, const char *file)
{
    size_t size = strlen(stem);
    return strncmp(file, stem, size) == 0 && strchr(".-", file[size]);
}

bool function_query_fits_module(const struct function_query *query, const struct module *module)
{
    const char *file = path_base(module->path),
               *wanted = query->module ? path_base(query->module) : NULL;
    return !wanted || is_stem_of(wanted, file) || fnmatch(wanted, file, 0) == 0 ||
           (strncmp(file, "lib", 3) == 0 && is_stem_of(wanted, file + 3));
}

/* Equal, or for a qualified name equal to the end of a longer one. */
static bool names_match(const char *wanted, const char *name, bool simplify)
{
    char *plain = squeezed(name, simplify);
    size_t size = strlen(plain), wanted_size = strlen(wanted);
    const char *tail = plain + size - MIN(size, wanted_size);
    bool match =
        strcmp(tail, wanted) == 0 && (tail == plain || (strstr(wanted, "::") && tail[-1] == ':'));
    free(plain);
    return match;
}

static bool symbol_matches(const struct function_query *query, const char *symbol)
{
    if (strcmp(symbol, query->name) == 0)
        return true;
    /* These are pieces of a function, entered from its own body. */
    if (strstr(symbol, ".cold") || strstr(symbol, ".part."))
        return false;
    char *name = demangle(symbol), *signature = demangle_signature(symbol),
         *called = must_format("%s()", name);
    bool match = names_match(query->name, name, false) || names_match(query->name, name, true) ||
                 names_match(query->name, signature, false) ||
                 names_match(query->name, called, true);
    free(name);
    free(signature);
    free(called);
    return match;
}

void function_query_find(const struct function_query *query, struct module *module,
                         struct symbol_list *found)
{
    if (!function_query_fits_module(query, module))
        return;
    const struct symbols *symbols = module_symbols(module);
    size_t before = found->count;
    vec_each (symbol, &symbols->named) {
        const char *name = symbol_name(symbols, symbol);
        bool is_alias = found->count > before && vec_last(found)->start == symbol->start;
        if (!(symbol->flags & SYMBOL_STUB) && !is_alias && strstr(name, query->word) &&
            symbol_matches(query, name))
            vec_push(found, *symbol);
    }
}

static void offer(struct suggestions *suggestions, const char *name, size_t distance)
{
    size_t place = 0;
    for (; place < suggestions->count && suggestions->items[place].distance <= distance; place++)
        if (strcmp(suggestions->items[place].name, name) == 0)
            return;
    if (place == MAX_SUGGESTIONS)
        return;
    if (suggestions->count == MAX_SUGGESTIONS)
        free(suggestions->items[--suggestions->count].name);
    memmove(&suggestions->items[place + 1], &suggestions->items[place],
            (suggestions->count++ - place) * sizeof *suggestions->items);
    suggestions->items[place].name = must_strdup(name);
    suggestions->items[place].distance = distance;
}

void function_query_suggest(const struct function_query *query, struct module *module,
                            struct suggestions *suggestions)
{
    if (!function_query_fits_module(query, module))
        return;
    const struct symbols *symbols = module_symbols(module);
    size_t size = strlen(query->name), allowed = MIN(size / 4, 3);
    vec_each (symbol, &symbols->named) {
        if (symbol->flags & SYMBOL_STUB || strstr(symbol_name(symbols, symbol), ".cold"))
            continue;
        char *name = demangle(symbol_name(symbols, symbol)), *word = last_word(name);
        size_t whole = text_distance(query->name, name), part = text_distance(query->word, word);
        if (whole <= allowed)
            offer(suggestions, name, whole);
        else if (*word && part <= MIN(strlen(query->word) / 4, 3))
            offer(suggestions, name, part + 1);
        else if (size >= 4 && strcasestr(name, query->name))
            offer(suggestions, name, 4 + strlen(name) - size);
        suggestions->is_surely_a_typo |=
            whole == 0 || (size >= SHORTEST_TELLING_NAME && whole <= MIN(size / 8, 2));
        free(name);
        free(word);
    }
}

char *suggestions_finish(struct suggestions *suggestions)
{
    char *text = must_strdup("");
    for (size_t i = 0; i < suggestions->count; i++) {
        bool is_last = i + 1 == suggestions->count;
        char *longer = must_format("%s%s%.200s%s", text,
                                   !i        ? "; did you mean "
                                   : is_last ? " or "
                                             : ", ",
                                   suggestions->items[i].name, is_last ? "?" : "");
        free(text);
        free(suggestions->items[i].name);
        text = longer;
    }
    suggestions->count = 0;
    return text;
}
