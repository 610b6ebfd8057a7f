#include "code/symbols/function_query.h"

#include <ctype.h>
#include <dlfcn.h>
#include <fnmatch.h>

#include "base/file.h"
#include "base/text.h"
#include "code/symbols/demangle.h"

/* Below this length, unrelated names lie close together: work and fork. */
#define SHORTEST_TELLING_NAME 8

static const char *last_word(const struct function_name *name)
{
    return name->path.count ? vec_last(&name->path)->word : "";
}

static char *literal_word(const struct function_name *name)
{
    const char *word = last_word(name) + (*last_word(name) == '~');
    /* Operators, and some of the standard library's classes, are mangled to codes. */
    bool is_coded = strncmp(word, "operator", 8) == 0 ||
                    (name->path.count && strcmp(name->path.items[0].word, "std") == 0);
    size_t size = 0;
    while (!is_coded && (isalnum((unsigned char)word[size]) || word[size] == '_'))
        size++;
    return must_format("%.*s", word[size] & 0x80 ? 0 : (int)size, word);
}

void function_query_parse(struct function_query *query, const char *text)
{
    *query = (struct function_query){0};
    const char *colon = strchr(text, ':'), *plus = strrchr(text, '+');
    char *end = NULL;
    uint64_t address =
        plus && plus > text && strncmp(plus, "+0x", 3) == 0 ? strtoull(plus, &end, 16) : 0;
    if (address && !*end) {
        query->address = address;
        colon = plus;
    }
    bool has_module =
        colon && colon > text && colon[1] != ':' && !memchr(text, '[', (size_t)(colon - text));
    query->module = has_module ? must_format("%.*s", (int)(colon - text), text) : NULL;
    query->name = must_strdup(has_module ? colon + 1 : text);
    function_name_parse(&query->parts, query->name);
    query->word = literal_word(&query->parts);
}

void function_query_free(struct function_query *query)
{
    free(query->module);
    free(query->name);
    free(query->word);
    function_name_free(&query->parts);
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

bool module_is_system_library(const struct module *module)
{
    return strstr(path_base(module->path), ".so") &&
           (strncmp(module->path, "/usr/lib", 8) == 0 || strncmp(module->path, "/lib", 4) == 0);
}

/* Languages link their own libraries into each program, and those use every common word. */
static bool is_in_language_library(const struct function_name *name)
{
    static const char *const roots[] = {"std",     "__gnu_cxx", "core",   "alloc",
                                        "runtime", "internal",  "syscall"};
    for (size_t i = 0; i < COUNT_OF(roots); i++)
        if (strcmp(name->path.items[0].word, roots[i]) == 0)
            return true;
    return false;
}

static enum name_match match_symbol(const struct function_query *query, const char *symbol)
{
    if (strcmp(symbol, query->name) == 0)
        return MATCH_EXACT;
    if (symbol_is_piece(symbol))
        return MATCH_NONE;
    size_t size = strlen(query->name);
    if (strncmp(symbol, query->name, size) == 0 && strcmp(symbol + size, "_") == 0)
        return MATCH_LOOSE; /* Fortran's. */
    char *signature = demangle_signature(symbol);
    struct function_name name;
    function_name_parse(&name, signature);
    enum name_match match = function_name_match(&query->parts, &name);
    if (match == MATCH_LOOSE && is_in_language_library(&name))
        match = MATCH_NONE;
    function_name_free(&name);
    free(signature);
    return match;
}

static void find_address(uint64_t address, struct module *module, struct symbol_list *found)
{
    const struct symbols *symbols = module_symbols(module);
    size_t rank = vec_rank(&symbols->named, start, address);
    const struct code_range *range = fde_table_find(&symbols->bounds, address);
    if (rank && symbols->named.items[rank - 1].start == address)
        vec_push(found, symbols->named.items[rank - 1]);
    else if (module_read_code(module, address, &(uint8_t){0}, 1))
        vec_push(found, (struct symbol){
                            .start = address,
                            .size = range && range->start == address ? (uint32_t)range->size : 0});
}

void function_query_find(const struct function_query *query, struct module *module,
                         struct symbol_list *found)
{
    if (!function_query_fits_module(query, module))
        return;
    if (query->address) {
        find_address(query->address, module, found);
        return;
    }
    bool may_be_loose =
        query->module || (!module_is_system_library(module) && !dlsym(RTLD_DEFAULT, query->name));
    enum name_match best = may_be_loose ? MATCH_LOOSE : MATCH_EXACT;
    const struct symbols *symbols = module_symbols(module);
    size_t before = found->count;
    vec_each (symbol, &symbols->named) {
        const char *name = symbol_name(symbols, symbol);
        if (symbol->flags & SYMBOL_STUB || !strstr(name, query->word))
            continue;
        enum name_match match = match_symbol(query, name);
        if (match > best)
            found->count = before;
        bool is_alias = found->count > before && vec_last(found)->start == symbol->start;
        if (match >= best && !is_alias)
            vec_push(found, *symbol);
        best = MAX(best, match);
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
    if (query->address || !function_query_fits_module(query, module))
        return;
    const struct symbols *symbols = module_symbols(module);
    size_t size = strlen(query->name), allowed = MIN(size / 4, 3);
    vec_each (symbol, &symbols->named) {
        if (symbol->flags & SYMBOL_STUB || symbol_is_piece(symbol_name(symbols, symbol)))
            continue;
        char *name = demangle(symbol_name(symbols, symbol));
        struct function_name parts;
        function_name_parse(&parts, name);
        const char *word = last_word(&parts);
        size_t whole = text_distance(query->name, name), part = text_distance(query->word, word);
        if (whole <= allowed)
            offer(suggestions, name, whole);
        else if (*word && part <= MIN(strlen(query->word) / 4, 3))
            offer(suggestions, name, part + 1);
        else if (size >= 4 && strcasestr(name, query->name))
            offer(suggestions, name, 4 + strlen(name) - size);
        suggestions->is_surely_a_typo |=
            !module_is_system_library(module) &&
            (whole == 0 || (size >= SHORTEST_TELLING_NAME && whole <= MIN(size / 8, 2)));
        free(name);
        function_name_free(&parts);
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
