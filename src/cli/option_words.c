#include "cli/option_words.h"

#include <getopt.h>

#include "base/text.h"
#include "target/roots.h"

/* `name` may have "=VALUE" after it. */
static const struct option_spec *find_long(const struct option_words *words, const char *name)
{
    size_t size = strcspn(name, "=");
    vec_each (spec, words->options)
        if (strlen(spec->name) == size && strncmp(spec->name, name, size) == 0)
            return spec;
    return NULL;
}

static bool is_option(const struct option_words *words, const char *word)
{
    if (strncmp(word, "--", 2) == 0)
        return !word[2] || find_long(words, word + 2);
    vec_each (spec, words->options)
        if (spec->letter && strcmp(word, (char[]){'-', spec->letter, '\0'}) == 0)
            return true;
    return false;
}

int option_check_dashes(const struct option_words *words, struct error *err)
{
    const char *word = words->argv[MAX(optind, 1)];
    const struct option_spec *spec = word && *word == '-' ? find_long(words, word + 1) : NULL;
    if (spec && strlen(spec->name) > 1)
        return error_usage(err, "-%s needs two dashes: --%s", spec->name, spec->name);
    return 0;
}

static bool takes_ids(const struct option_spec *spec)
{
    return spec->kind == OPTION_TEXTS &&
           (strncmp(spec->value_name, "PID", 3) == 0 || strcmp(spec->value_name, "TID") == 0);
}

int option_lacks_value(const struct option_spec *spec, const char *next, struct error *err)
{
    return error_usage(
        err, "--%s needs a value%s%s%s", spec->name, next ? " before " : "", next ?: "",
        takes_ids(spec) ? "; if pidof or pgrep was to give it, they found nothing" : "");
}

int option_unknown(const struct option_words *words, const char *word, struct error *err)
{
    char *name = must_format("%.*s", (int)strcspn(word + 2, "="), word + 2);
    const struct option_spec *flag = find_long(words, name);
    const char *separator = "; did you mean";
    error_fill(err, true, "unknown option '%s'", word);
    vec_each (spec, words->options) {
        if ((*name && strncmp(spec->name, name, strlen(name)) == 0) ||
            text_distance(name, spec->name) <= 1 + strlen(name) / 8) {
            error_fill(err, true, "%s%s --%s", err->text, separator, spec->name);
            separator = " or";
        }
    }
    free(name);
    if (flag)
        return error_usage(err, "--%s takes no value, but is given one in '%s'", flag->name, word);
    return error_usage(err, "%s%s", err->text, *separator == ' ' ? "?" : "");
}

static bool can_run(const char *word)
{
    char *program = word ? roots_find_program(word) : NULL;
    bool is_found = program;
    free(program);
    return is_found;
}

/* A function can have a program's name, as in `--calls sort -- ./app`, and a command can have a --
 * of its own, as in `--calls git log -- file`. */
static bool is_optional_value(char *const *word)
{
    if (!*word || **word == '-' || (strchr(*word, '/') && !strchr(*word, ':')))
        return false;
    if (!can_run(*word))
        return true;
    if (!word[1] || *word[1] != '-')
        return false;
    while (*word && strcmp(*word, "--") != 0)
        word++;
    return *word && can_run(word[1]);
}

static bool is_number(const char *word)
{
    return word && *word && !word[strspn(word, "0123456789")];
}

static const char *keep(struct option_words *words, char *text)
{
    vec_push(&words->made, text);
    return text;
}

int option_take_value(struct option_words *words, const struct option_spec *spec,
                      const char **value, struct error *err)
{
    char **argv = words->argv;
    *value = spec->kind == OPTION_FLAG ? NULL : optarg;
    if (spec->kind == OPTION_MAYBE_TEXTS && !*value && is_optional_value(argv + optind))
        *value = argv[optind++];
    if (!*value)
        return 0;
    const char *word = argv[optind - 1], *home = getenv("HOME");
    if (*value == word && is_option(words, word))
        return option_lacks_value(spec, word, err);
    *value += *value == word + 2 && word[1] == spec->letter && **value == '=';
    if (home && strncmp(*value, "~/", 2) == 0)
        *value = keep(words, must_format("%s%s", home, *value + 1));
    if (takes_ids(spec) && is_number(argv[optind])) {
        char *ids = must_strdup(*value);
        for (; is_number(argv[optind]); optind++) {
            char *more = must_format("%s,%s", ids, argv[optind]);
            free(ids);
            ids = more;
        }
        *value = keep(words, ids);
    }
    return 0;
}
