#include "trigger/spec.h"

#include "base/units.h"

extern const struct trigger_type on_slow, on_call, on_busy, on_frame;

const struct trigger_type *const trigger_types[] = {&on_slow, &on_call, &on_busy, &on_frame};
const size_t trigger_type_count = COUNT_OF(trigger_types);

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
    uint64_t limit_ns = 0;
    if (limit && parse_duration(limit, &limit_ns, err) < 0)
        return error_usage(err, "--%s: %s", type->option, err->text);
    if (!limit_ns && !has_name)
        return error_usage(err, "--%s must be more than zero, not '%s'", type->option, value);
    if (!has_name && list->count && list->items[list->count - 1].type == type)
        free(list->items[--list->count].name); /* As with other options, the last value counts. */
    if (list->count == MAX_TRIGGERS)
        return error_usage(err, "there can be at most %d triggers", MAX_TRIGGERS);
    if (!length || name[length - 1] == ':')
        return error_usage(err, "--%s needs a function's name, not '%.*s'", type->option,
                           (int)length, name);
    list->items[list->count++] =
        (struct trigger_spec){type, must_format("%.*s", (int)length, name), limit_ns};
    return 0;
}

void trigger_list_free(struct trigger_list *list)
{
    while (list->count)
        free(list->items[--list->count].name);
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
    if (spec->type->subject != SUBJECT_CALL)
        return NULL;
    /* zone::run is a C++ function. */
    bool has_prefix = strncmp(spec->name, ZONE_PREFIX, strlen(ZONE_PREFIX)) == 0 &&
                      spec->name[strlen(ZONE_PREFIX)] != ':';
    return spec->name + (has_prefix ? strlen(ZONE_PREFIX) : 0);
}
