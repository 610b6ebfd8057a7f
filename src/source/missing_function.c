#include "source/missing_function.h"

#include "base/say.h"

/* Returns whether a module that the query names is loaded. */
static bool gather_suggestions(const struct tasks *tasks, const struct function_query *query,
                               struct suggestions *suggestions)
{
    struct map seen = {0};
    bool has_module = false;
    map_each (entry, &tasks->processes) {
        vec_each (mapping, &((const struct process *)entry->pointer)->space) {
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

int missing_function_explain(const struct tasks *tasks, const char *name,
                             const struct function_query *query, struct error *err)
{
    struct suggestions suggestions = {0};
    bool has_module = gather_suggestions(tasks, query, &suggestions);
    char *near = suggestions_finish(&suggestions);
    int result = 0;
    if (has_module)
        result = error_set(
            err, "%s has no function named '%s' (it may be inlined, or its name stripped)%s",
            query->module, query->name, near);
    else if (suggestions.is_surely_a_slip && !query->module)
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
