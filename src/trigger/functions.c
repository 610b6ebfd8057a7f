#include "trigger/functions.h"

#include "base/file.h"
#include "base/say.h"
#include "base/units.h"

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

static int check_one(const struct trigger_functions *functions, size_t trigger, struct error *err)
{
    const struct trigger_spec *spec = &functions->list->items[trigger];
    const char *zone = trigger_zone_name(spec);
    if (zone && zone != spec->name)
        return 0;
    bool is_found = functions->was_found[trigger];
    bool may_be_zone = zone && may_have_zones(functions->tasks);
    if (!triggers_is_too_short_to_sample(functions->triggers, trigger))
        return is_found ? 0
                        : explain(functions->tasks, spec->name, &functions->queries[trigger],
                                  may_be_zone, err);
    struct formatted period = format_duration(triggers_sampling_period_ns(functions->triggers));
    if (!may_be_zone)
        return error_usage(err,
                           "--%s cannot time %s, which is less than the %s between samples; "
                           "raise -F, or write " ZONE_PREFIX "%s if that is a zone",
                           spec->type->option, format_duration(spec->limit_ns).text, period.text,
                           spec->name);
    if (is_found)
        say("only a zone named '%s' can fire its trigger: a function is timed to no less than the "
            "%s between samples",
            spec->name, period.text);
    return 0;
}

void trigger_functions_init(struct trigger_functions *functions, const struct trigger_list *list,
                            struct triggers *triggers, const struct tasks *tasks)
{
    *functions = (struct trigger_functions){.list = list, .triggers = triggers, .tasks = tasks};
    for (size_t i = 0; i < list->count; i++)
        if (trigger_type_names_function(list->items[i].type))
            function_query_parse(&functions->queries[i], list->items[i].name);
}

bool trigger_functions_wants(const struct trigger_functions *functions, size_t trigger)
{
    return functions->queries[trigger].name && !triggers_is_exact(functions->triggers, trigger);
}

int trigger_functions_check(struct trigger_functions *functions, struct error *err)
{
    for (size_t i = 0; i < functions->list->count; i++)
        if (trigger_functions_wants(functions, i) && check_one(functions, i, err) < 0)
            return -1;
    functions->is_checked = true;
    return 0;
}

static void note_missing(const struct trigger_spec *spec, const char *verb, struct note_sink notes)
{
    const char *zone = trigger_zone_name(spec);
    if (zone && zone != spec->name)
        note_send(notes, "no zone named '%s' was ever seen, so its trigger could not fire", zone);
    else
        note_send(notes, "no function named '%s' was ever %s%s, so its trigger could not fire",
                  spec->name, verb, zone ? ", nor any such zone" : "");
}

void trigger_functions_free(struct trigger_functions *functions, const char *verb)
{
    for (size_t i = 0; i < functions->list->count; i++) {
        if (functions->was_found[i])
            triggers_set_found(functions->triggers, i);
        if (functions->is_checked && trigger_functions_wants(functions, i) &&
            !functions->was_found[i])
            note_missing(&functions->list->items[i], verb, functions->tasks->out.notes);
        function_query_free(&functions->queries[i]);
    }
}
