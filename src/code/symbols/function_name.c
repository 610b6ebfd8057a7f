#include "code/symbols/function_name.h"

#include <ctype.h>

#define MAX_NESTING 8

static bool is_word_character(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c & 0x80;
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_word(const char *text, size_t size, const char *word)
{
    return size == strlen(word) && starts_with(text, word);
}

static int depth_change(const char *start, const char *at)
{
    bool is_arrow = *at == '>' && at > start && at[-1] == '-';
    return strchr("<([{", *at) ? 1 : strchr(">)]}", *at) && !is_arrow ? -1 : 0;
}

/* Moves past the bracket at `*text` and its partner, and returns a copy of what is between them. */
static char *take_group(const char **text)
{
    const char *start = *text, *at = start;
    for (int depth = 0; *at && (depth += depth_change(start, at)) > 0;)
        at++;
    *text = at + (*at != '\0');
    return must_format("%.*s", (int)(at - start - 1), start + 1);
}

/* The first place outside all brackets where `word` stands, or NULL. */
static char *find_outside(char *text, const char *word)
{
    int depth = 0;
    for (char *at = text; *at; at++) {
        if (!depth && starts_with(at, word))
            return at;
        depth += depth_change(text, at);
    }
    return NULL;
}

/* A list of types as it is compared: with no spaces, `const`, namespaces or inner templates. That
 * way `const std::string &` equals what the demangler writes for it. Frees its argument. */
static char *plain_types(char *types)
{
    char *plain = must_strdup(types), *out = plain;
    for (const char *at = types; *at;) {
        size_t size = 0;
        while (is_word_character(at[size]))
            size++;
        if (*at == '<') {
            free(take_group(&at));
        } else if (size && starts_with(at + size, "::")) {
            at += size + 2;
        } else if (starts_with(at, "basic_")) {
            at += strlen("basic_");
        } else if (*at == ' ' || is_word(at, size, "const")) {
            at += MAX(size, 1);
        } else {
            out = mempcpy(out, at, MAX(size, 1));
            at += MAX(size, 1);
        }
    }
    *out = '\0';
    free(types);
    return plain;
}

/* The size of `operator` with its symbol or type, or 0. */
static size_t operator_size(const char *text)
{
    static const char *const symbols[] = {"<=>", "<<=", ">>=", "->*", "()", "[]", "<<",
                                          ">>",  "<=",  ">=",  "->",  "<",  ">"};
    size_t size = strlen("operator");
    if (!starts_with(text, "operator") || is_word_character(text[size]) || strchr(":.", text[size]))
        return 0;
    size += strspn(text + size, " ");
    for (size_t i = 0; i < COUNT_OF(symbols); i++)
        if (starts_with(text + size, symbols[i]))
            return size + strlen(symbols[i]);
    return size + strcspn(text + size, "(<");
}

static void add_word(struct name_path *path, const char *text, size_t size)
{
    char *word = must_calloc(size + 1, 1);
    for (size_t i = 0, used = 0; i < size; i++)
        if (text[i] != ' ')
            word[used++] = text[i];
    char *tag = strstr(word, "[abi:");
    if (tag)
        *tag = '\0';
    /* A number is the suffix of a compiler's copy. */
    if (!word[strspn(word, "0123456789")] || strcmp(word, "__cxx11") == 0 ||
        strcmp(word, "__1") == 0 || strcmp(word, "__uniq") == 0)
        free(word);
    else
        vec_push(path, (struct name_part){word, NULL});
}

static void path_clear(struct name_path *path)
{
    vec_each (part, path) {
        free(part->word);
        free(part->arguments);
    }
    vec_free(path);
}

static void parse_into(struct function_name *name, const char *text, unsigned nesting);

static void parse_type(struct name_path *path, const char *type, unsigned nesting)
{
    type += strspn(type, "&* ");
    if (starts_with(type, "mut ") || starts_with(type, "dyn "))
        type += strlen("mut ");
    struct function_name inner = {0};
    if (nesting < MAX_NESTING)
        parse_into(&inner, type, nesting + 1);
    path_clear(path);
    *path = inner.path;
    inner.path = (struct name_path){0};
    function_name_free(&inner);
}

/* Rust's `<Type>`, `<Type as Trait>`, `<impl Type>` and `<impl Trait for Type>`. */
static void parse_impl(struct function_name *name, char *inside, unsigned nesting)
{
    bool is_impl = starts_with(inside, "impl ");
    const char *keyword = is_impl ? " for " : " as ";
    char *first = inside + (is_impl ? strlen("impl ") : 0), *second = find_outside(first, keyword);
    if (second) {
        *second = '\0';
        second += strlen(keyword);
        parse_type(&name->trait, is_impl ? first : second, nesting);
    }
    parse_type(&name->path, second && is_impl ? second : first, nesting);
}

static void parse_group(struct function_name *name, const char **text, bool follows_word,
                        unsigned nesting)
{
    char bracket = **text, *inside = take_group(text);
    if (bracket == '<' && (!name->path.count || starts_with(inside, "impl "))) {
        parse_impl(name, inside, nesting);
    } else if (starts_with(inside, "abi:") || strcmp(inside, "anonymous namespace") == 0) {
        /* The author wrote neither. */
    } else if (bracket == '(' && !follows_word) {
        const char *receiver = inside + strspn(inside, "*");
        add_word(&name->path, receiver, strcspn(receiver, "["));
    } else if (name->path.count) {
        char **field = bracket == '(' ? &name->parameters : &vec_last(&name->path)->arguments;
        free(*field);
        *field = plain_types(must_strdup(inside));
    }
    free(inside);
}

static void parse_into(struct function_name *name, const char *text, unsigned nesting)
{
    for (bool follows_word = false; *text;) {
        const char *start = text;
        if (strchr(":./", *text)) {
            follows_word = false;
            text++;
        } else if (strchr("<([", *text)) {
            parse_group(name, &text, follows_word, nesting);
        } else if (follows_word || *text == ' ') {
            text++; /* Such as `const`, after the parameters. */
        } else {
            if (*text == '{')
                free(take_group(&text));
            else
                text += operator_size(text) ?: strcspn(text, ":./<([");
            add_word(&name->path, start, (size_t)(text - start));
            if (name->trait.count)
                add_word(&name->trait, start, (size_t)(text - start));
            free(name->parameters); /* They were those of an enclosing function. */
            name->parameters = NULL;
            follows_word = true;
        }
    }
}

void function_name_parse(struct function_name *name, const char *text)
{
    *name = (struct function_name){0};
    parse_into(name, text, 0);
}

void function_name_free(struct function_name *name)
{
    path_clear(&name->path);
    path_clear(&name->trait);
    free(name->parameters);
}

static bool fits(const char *wanted, const char *text)
{
    return !wanted || !*wanted || (text && strcmp(wanted, text) == 0);
}

/* As in `Map<K, V>`, which stands for every instance. */
static bool are_placeholders(const char *arguments)
{
    while (isupper((unsigned char)arguments[0]) && arguments[1] == ',')
        arguments += 2;
    return isupper((unsigned char)arguments[0]) && !arguments[1];
}

static enum name_match match_paths(const struct name_path *wanted, const struct name_path *path)
{
    if (!wanted->count || wanted->count > path->count)
        return MATCH_NONE;
    const struct name_part *part = path->items + path->count - wanted->count;
    for (size_t i = 0; i < wanted->count; i++)
        if (strcmp(wanted->items[i].word, part[i].word) != 0 ||
            (!fits(wanted->items[i].arguments, part[i].arguments) &&
             !are_placeholders(wanted->items[i].arguments)))
            return MATCH_NONE;
    return wanted->count == 1 && path->count > 1 ? MATCH_LOOSE : MATCH_EXACT;
}

enum name_match function_name_match(const struct function_name *wanted,
                                    const struct function_name *name)
{
    if (name->parameters && !fits(wanted->parameters, name->parameters))
        return MATCH_NONE;
    enum name_match by_type = match_paths(&wanted->path, &name->path);
    if (wanted->trait.count)
        return MIN(by_type, match_paths(&wanted->trait, &name->trait));
    return by_type ?: match_paths(&wanted->path, &name->trait);
}
