#include "source/missing_function.h"

#include "base/file.h"
#include "base/say.h"

#define TRACE_LIBRARY "librearview.so"

/* Returns whether a module that the query names is loaded. */
static bool gather_suggestions(const struct tasks *tasks, const struct function_query *query,
                               struct suggestions *suggestions)
{
    struct map seen = {0};
    bool has_module = false;
    map_each (entry, &tasks->processes) {
        vec_each (mapping, &((const struct process *)entry->pointer)->code.space) {
            if (map_number(&seen, (uintptr_t)mapping->module))
                continue;
            map_set_number(&seen, (uintptr_t)mapping->module, 1);
            function_query_suggest(query, mapping->module, suggestions);
            has_module |= query->module && !strchr(query->module, '*') &&
                          function_query_fits_module(query, mapping->module);
        }
    }
    map_free(&seen);
    return has_module;
}

static bool may_have_zones(const struct tasks *tasks)
{
    map_each (entry, &tasks->processes)
        vec_each (mapping, &((const struct process *)entry->pointer)->code.space)
            if (strncmp(path_base(mapping->module->path), TRACE_LIBRARY, strlen(TRACE_LIBRARY)) ==
                0)
                return true;
    return false;
}

static int explain(const struct tasks *tasks, const char *name, const struct function_query *query,
                   bool may_be_zone, struct error *err)
{
    struct suggestions suggestions = {0};
    bool has_module = gather_suggestions(tasks, query, &suggestions);
    char *near = suggestions_finish(&suggestions);
    int result = 0;
    if (may_be_zone)
        say("no function named '%s' is loaded, so it is taken for a zone's name%s", name,
            suggestions.is_surely_a_typo ? near : "");
    else if (has_module)
        result = error_set(
            err, "%s has no function named '%s' (it may be inlined, or its name stripped)%s",
            query->module, query->name, near);
    else if (suggestions.is_surely_a_typo && !query->module)
        result = error_set(
            err,
            "the target has no function named '%s'%s (If a library that is loaded later has it, "
            "write LIBRARY:%s.)",
            name, near, name);
    else
        say("no function named '%s' is loaded yet, so it will be armed if a library or a child "
            "brings one%s",
            name, near);
    free(near);
    return result;
}

int missing_function_check(const struct tasks *tasks, const struct source_config *config,
                           size_t trigger, const struct function_query *query, bool is_found,
                           struct error *err)
{
    const struct trigger_spec *spec = &config->triggers.items[trigger];
    const char *zone = trigger_zone_name(spec);
    if (zone && zone != spec->name)
        return 0;
    bool may_be_zone = zone && may_have_zones(tasks);
    if (!trigger_is_too_short_to_sample(config, trigger))
        return is_found ? 0 : explain(tasks, spec->name, query, may_be_zone, err);
    struct formatted period = format_duration(SECOND / config->sample_hz);
    if (!may_be_zone)
        return error_usage(err,
                           "--on-slow cannot time %s, which is less than the %s between samples; "
                           "raise -F, or write " ZONE_PREFIX "%s if that is a zone",
                           format_duration(spec->threshold_ns).text, period.text, spec->name);
    if (is_found)
        say("only a zone named '%s' can fire its trigger: a function is timed to no less than the "
            "%s between samples",
            spec->name, period.text);
    return 0;
}

void missing_function_note(const struct source_host *host, const struct trigger_spec *spec,
                           const char *verb)
{
    const char *zone = trigger_zone_name(spec);
    if (spec->is_claimed)
        return;
    if (zone && zone != spec->name)
        source_note(host, "no zone named '%s' was ever seen, so its trigger could not fire", zone);
    else
        source_note(host, "no function named '%s' was ever %s%s, so its trigger could not fire",
                    spec->name, verb, zone ? ", nor any such zone" : "");
}
