#include "trigger/spec.h"

#include <stdio.h>

#define HIGHEST_PERCENTILE 99.9999
#define SHORTEST_WARM_UP 100

extern const struct trigger_type on_slow, on_call, on_stall, on_busy, on_frame;

const struct trigger_type *const trigger_types[] = {&on_slow, &on_call, &on_stall, &on_busy,
                                                    &on_frame};
const size_t trigger_type_count = COUNT_OF(trigger_types);

static int parse_limit(struct trigger_spec *spec, const char *text, struct error *err)
{
    const char *option = spec->type->option;
    if (text[0] != 'p')
        return parse_duration(text, &spec->limit_ns, err) < 0
                   ? error_usage(err, "--%s: %s", option, err->text)
                   : 0;
    char *end;
    spec->percentile = strtod(text + 1, &end);
    if (text[1 + strspn(text + 1, "0123456789.")] || *end || spec->percentile < 1 ||
        spec->percentile > HIGHEST_PERCENTILE)
        return error_usage(err, "--%s takes a percentile from p1 to p%.7g, as in p99.9, not '%s'",
                           option, HIGHEST_PERCENTILE, text);
    return 0;
}

static void spec_free(struct trigger_spec *spec)
{
    free(spec->name);
    free(spec->begin);
    free(spec->end);
    free(spec->span_name);
}

static bool ends_with(const char *start, const char *end, const char *word)
{
    return (size_t)(end - start) >= strlen(word) &&
           strncmp(end - strlen(word), word, strlen(word)) == 0;
}

/* The two dots of A..B, or NULL. Zones, varargs, and some symbols of Go and Rust have dots too. */
static const char *find_span_dots(const struct trigger_spec *spec)
{
    const char *name = spec->name;
    if (trigger_zone_name(spec) && trigger_zone_name(spec) != name)
        return NULL;
    for (const char *at = name; (at = strstr(at, "..")); at += strspn(at, "."))
        if (at[2] != '.' && !memchr(name, '$', (size_t)(at - name)) &&
            !ends_with(name, at, ".glob") && !(at == name + 4 && ends_with(name, at, "type")))
            return at;
    return NULL;
}

/* query__start..query__done is called "query". */
static char *name_span(const struct trigger_spec *spec)
{
    if (!point_is_probe(spec->begin) || !point_is_probe(spec->end))
        return NULL;
    const char *begin = strrchr(spec->begin, ':') + 1, *end = strrchr(spec->end, ':') + 1;
    int stem = 0;
    for (int i = 0; begin[i] && begin[i] == end[i]; i++)
        if (i && strchr("_-", begin[i]) && !strchr("_-", begin[i - 1]))
            stem = i;
    return stem ? must_format("%.*s", stem, begin) : must_format("%s..%s", begin, end);
}

static int check_point(const struct trigger_spec *spec, const char *point, struct error *err)
{
    const char *option = spec->type->option;
    if (point_is_probe(point)) {
        const char *colon = strchr(point + strlen(PROBE_PREFIX), ':');
        if (!colon || !colon[1])
            return error_usage(err,
                               "--%s takes a probe as " PROBE_PREFIX "PROVIDER:NAME, not '%s'; "
                               "`rearview points` lists them",
                               option, point);
    }
    if (!point[0] || point[strlen(point) - 1] == ':')
        return error_usage(err, "--%s needs a function's name, not '%s'", option, point);
    return 0;
}

static int parse_points(struct trigger_spec *spec, struct error *err)
{
    const char *dots = find_span_dots(spec), *name = spec->name;
    bool is_timed = spec->type->subject == SUBJECT_CALL;
    if (dots && !is_timed)
        return error_usage(err, "--%s takes one point, and '%s' is a span; use --on-slow",
                           spec->type->option, name);
    if (!dots && is_timed && point_is_probe(name))
        return error_usage(err, "a probe has no length, so --%s needs two, as in %s..NAME=20ms",
                           spec->type->option, name);
    if (!dots)
        return check_point(spec, name, err);
    spec->begin = must_format("%.*s", (int)(dots - name), name);
    if (check_point(spec, spec->begin, err) < 0)
        return -1;
    bool is_bare_probe = point_is_probe(name) && dots[2] && !strpbrk(dots + 2, ":+");
    int provider_size = is_bare_probe ? (int)(strrchr(spec->begin, ':') + 1 - spec->begin) : 0;
    spec->end = must_format("%.*s%s", provider_size, name, dots + 2);
    spec->span_name = name_span(spec);
    return check_point(spec, spec->end, err);
}

/* The spec has its name already. `limit` may be NULL. */
static int parse_spec(struct trigger_spec *spec, const char *limit, struct error *err)
{
    const char *option = spec->type->option;
    if (limit && parse_limit(spec, limit, err) < 0)
        return -1;
    if (!trigger_type_names_function(spec->type))
        return spec->limit_ns || spec->percentile
                   ? 0
                   : error_usage(err, "--%s must be more than zero, not '%s'", option, limit);
    return parse_points(spec, err);
}

int trigger_list_add(struct trigger_list *list, const struct trigger_type *type, const char *value,
                     struct error *err)
{
    bool has_name = trigger_type_names_function(type);
    const char *name = has_name ? value : trigger_type_kind(type);
    const char *limit = type->subject == SUBJECT_ENTRY ? NULL : value;
    size_t length = strlen(name);
    if (type->subject == SUBJECT_CALL) {
        const char *equals = strrchr(value, '=');
        if (!equals || equals == value)
            return error_usage(
                err, "--%s takes a function and a duration, as in handle_request=20ms, not '%s'",
                type->option, value);
        length = (size_t)(equals - value);
        limit = equals + 1;
    }
    /* As with other options, the last value counts. */
    if (!has_name && list->count && list->items[list->count - 1].type == type)
        spec_free(&list->items[--list->count]);
    if (list->count == MAX_TRIGGERS)
        return error_usage(err, "there can be at most %d triggers", MAX_TRIGGERS);
    struct trigger_spec spec = {.type = type, .name = must_format("%.*s", (int)length, name)};
    if (parse_spec(&spec, limit, err) < 0) {
        spec_free(&spec);
        return -1;
    }
    list->items[list->count++] = spec;
    return 0;
}

void trigger_list_free(struct trigger_list *list)
{
    while (list->count)
        spec_free(&list->items[--list->count]);
}

int trigger_list_find(const struct trigger_list *list, enum trigger_subject subject)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].type->subject == subject)
            return (int)i;
    return -1;
}

const char *trigger_zone_name(const struct trigger_spec *spec)
{
    if (spec->type->subject != SUBJECT_CALL || spec->end)
        return NULL;
    /* zone::run is a C++ function. */
    bool has_prefix = strncmp(spec->name, ZONE_PREFIX, strlen(ZONE_PREFIX)) == 0 &&
                      spec->name[strlen(ZONE_PREFIX)] != ':';
    return spec->name + (has_prefix ? strlen(ZONE_PREFIX) : 0);
}

const char *trigger_shown_name(const struct trigger_spec *spec)
{
    return spec->span_name ?: trigger_zone_name(spec) ?: spec->name;
}

struct formatted trigger_limit_text(const struct trigger_spec *spec)
{
    struct formatted limit = format_duration(spec->limit_ns);
    if (spec->percentile)
        snprintf(limit.text, sizeof limit.text, "its p%.7g", spec->percentile);
    return limit;
}

/* Enough for one span to lie beyond the percentile. */
uint64_t trigger_warm_up_count(const struct trigger_spec *spec)
{
    return MAX((uint64_t)(100 / (100 - spec->percentile) + 0.5), SHORTEST_WARM_UP);
}
