#include "source/perf/events/event_syntax.h"

#include <ctype.h>
#include <errno.h>

static char *trimmed(const char *text, size_t size, const char *junk)
{
    for (; size && strchr(junk, *text); size--)
        text++;
    while (size && strchr(junk, text[size - 1]))
        size--;
    return must_format("%.*s", (int)size, text);
}

/* Like strcspn, but passes over what is in single quotes. */
static size_t span_to(const char *text, const char *stops)
{
    size_t size = 0;
    for (bool is_quoted = false; text[size] && (is_quoted || !strchr(stops, text[size])); size++)
        is_quoted ^= text[size] == '\'';
    return size;
}

void event_terms_parse(struct event_terms *terms, const char *text)
{
    for (const char *at = text + strspn(text, ", \n"); *at; at += strspn(at, ", \n")) {
        size_t size = span_to(at, ","), name_size = span_to(at, ",=");
        struct event_term term = {.name = trimmed(at, name_size, " \n")};
        if (name_size < size)
            term.value = trimmed(at + name_size + 1, size - name_size - 1, " \n'");
        vec_push(terms, term);
        at += size;
    }
}

void event_terms_free(struct event_terms *terms)
{
    vec_each (term, terms) {
        free(term->name);
        free(term->value);
    }
    vec_free(terms);
}

int event_term_number(const struct event_term *term, unsigned long long *number, struct error *err)
{
    const char *text = term->value ?: "1";
    char *end;
    errno = 0;
    *number = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    if (!isdigit((unsigned char)*text) || *end || errno)
        return error_usage(err, "the term %s needs a number such as 12 or 0xc, not '%s'",
                           term->name, text);
    return 0;
}

static int add_modifiers(struct event_spec *spec, const char *text, size_t size, struct error *err)
{
    char *letters = trimmed(text, size, ": "), *all = must_format("%s%s", spec->modifiers, letters);
    free(letters);
    free(spec->modifiers);
    spec->modifiers = all;
    const char *stray = all + strspn(all, EVENT_MODIFIERS);
    if (*stray)
        return error_usage(err, "unknown modifier '%s' on %s; each is a letter of " EVENT_MODIFIERS,
                           stray, spec->text);
    return 0;
}

static int parse_event(struct event_specs *specs, const char **text, struct error *err)
{
    const char *start = *text, *slash = start + strcspn(start, "/,{}"), *end = slash, *after = end;
    bool has_terms = *slash == '/';
    if (has_terms) {
        after = slash + 1 + span_to(slash + 1, "/");
        if (!*after)
            return error_usage(err, "the terms of '%s' need a closing /, as in cpu/event=0x3c/",
                               start);
        after++;
        end = after + strcspn(after, ",{}");
    }
    *text = end;
    vec_push(specs, (struct event_spec){.text = trimmed(start, (size_t)(end - start), " "),
                                        .base = trimmed(start, (size_t)(slash - start), " "),
                                        .has_terms = has_terms,
                                        .modifiers = must_strdup("")});
    struct event_spec *spec = vec_last(specs);
    if (has_terms) {
        char *terms = trimmed(slash + 1, (size_t)(after - slash) - 2, " ");
        event_terms_parse(&spec->terms, terms);
        free(terms);
    }
    /* Tracepoints and libpfm4's names have colons too, but more than these letters after them. */
    for (char *colon; (colon = strrchr(spec->base, ':')) && colon[1] &&
                      !colon[1 + strspn(colon + 1, EVENT_MODIFIERS)];
         *colon = '\0')
        add_modifiers(spec, colon, strlen(colon), err);
    return add_modifiers(spec, after, (size_t)(end - after), err);
}

static int parse_group(struct event_specs *specs, const char **text, struct error *err)
{
    const char *start = *text;
    size_t first = specs->count;
    do {
        ++*text;
        if (parse_event(specs, text, err) < 0)
            return -1;
        vec_last(specs)->is_in_braces = true;
        vec_last(specs)->joins_group = specs->count - 1 > first;
    } while (**text == ',');
    if (**text != '}')
        return error_usage(err,
                           "the group '%s' needs a closing } and cannot hold another; write "
                           "it like '{cycles,instructions}'",
                           start);
    size_t size = strcspn(++*text, ",");
    for (size_t i = first; i < specs->count; i++)
        if (add_modifiers(&specs->items[i], *text, size, err) < 0)
            return -1;
    *text += size;
    return 0;
}

int event_specs_parse(struct event_specs *specs, const char *text, struct error *err)
{
    for (const char *at = text;; at++) {
        at += strspn(at, " ");
        if ((*at == '{' ? parse_group : parse_event)(specs, &at, err) < 0)
            return -1;
        if (!*at)
            break;
        if (*at != ',')
            return error_usage(err,
                               "stray '%c' in -e '%s'; write a group like '{cycles,instructions}'",
                               *at, text);
    }
    vec_each (spec, specs)
        if (!*spec->base)
            return error_usage(
                err, "an event's name is missing in -e '%s'; write it like cpu-clock,page-faults",
                text);
    return 0;
}

void event_specs_free(struct event_specs *specs)
{
    vec_each (spec, specs) {
        free(spec->text);
        free(spec->base);
        free(spec->modifiers);
        event_terms_free(&spec->terms);
    }
    vec_free(specs);
}
