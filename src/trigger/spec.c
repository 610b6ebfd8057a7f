#include "trigger/spec.h"

#include <stdio.h>

#define HIGHEST_PERCENTILE 99.9999
#define SHORTEST_WARM_UP 100

extern const struct trigger_type on_slow, on_call, on_busy, on_frame;

const struct trigger_type *const trigger_types[] = {&on_slow, &on_call, &on_busy, &on_frame};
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

/* Takes the name, and the text of the limit or NULL. */
static int parse_spec(struct trigger_spec *spec, const char *limit, struct error *err)
{
    const char *option = spec->type->option;
    if (limit && parse_limit(spec, limit, err) < 0)
        return -1;
    if (!trigger_type_names_function(spec->type))
        return spec->limit_ns || spec->percentile
                   ? 0
                   : error_usage(err, "--%s must be more than zero, not '%s'", option, limit);
    if (!spec->name[0] || spec->name[strlen(spec->name) - 1] == ':')
        return error_usage(err, "--%s needs a function's name, not '%s'", option, spec->name);
    return 0;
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
