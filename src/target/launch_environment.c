#include "target/launch_environment.h"

void launch_environment_set(struct launch_environment *environment, const char *name,
                            const char *value)
{
    vec_push(&environment->settings, must_format("%s=%s", name, value));
}

/* NULL if it is not set. */
static const char *value_of(const struct launch_environment *environment, const char *name)
{
    const char *value = getenv(name);
    size_t length = strlen(name);
    vec_each (setting, &environment->settings)
        if (strncmp(*setting, name, length) == 0 && (*setting)[length] == '=')
            value = *setting + length + 1;
    return value;
}

void launch_environment_prepend(struct launch_environment *environment, const char *name,
                                const char *item)
{
    const char *list = value_of(environment, name) ?: "";
    vec_push(&environment->settings, must_format("%s=%s%s%s", name, item, *list ? ":" : "", list));
}

void launch_environment_append(struct launch_environment *environment, const char *name,
                               const char *item)
{
    const char *list = value_of(environment, name);
    vec_push(&environment->settings,
             must_format("%s=%s%s%s", name, list ?: "", list ? ":" : "", item));
}

void launch_environment_free(struct launch_environment *environment)
{
    vec_free_objects(&environment->settings);
}
