#include "trigger/functions.h"

#include <unistd.h>

#include "base/file.h"
#include "base/say.h"
#include "code/runtimes/go/go.h"
#include "code/runtimes/runtime.h"

#define TRACE_LIBRARY "librearview.so"

/* What the loaded modules say about a point that none of them has. */
struct survey {
    struct suggestions suggestions;
    bool has_module; /* The module or provider that it names is loaded. */
    bool may_have_zones;
    bool is_inlined_by_go;
    const char *language; /* Of a runtime that names its functions only as they run, or NULL. */
    bool may_be_wrapper;  /* We launched the program, and it can start another. */
};

static bool can_start_programs(const struct module *module)
{
    static const char *const words[] = {"execv", "execl", "posix_spawn", "system", "popen"};
    Elf *elf = elf_open(module->fd);
    struct cursor names = elf_section_bytes(elf_section(elf, ".dynstr", &(GElf_Shdr){0}));
    bool can = !names.left;
    for (size_t i = 0; i < COUNT_OF(words) && !can; i++)
        can = memmem(names.at, names.left, words[i], strlen(words[i]));
    elf_end(elf);
    return can;
}

static bool is_launched_wrapper(const struct process *process)
{
    struct procfs_task seen;
    if (!procfs_task(process->pid, process->pid, &seen) || seen.parent != getpid())
        return false;
    vec_each (mapping, &process->code.space) {
        const struct module *module = mapping->module;
        if (module->fd >= 0 && module->path[0] == '/' && !strstr(path_base(module->path), ".so") &&
            can_start_programs(module))
            return true;
    }
    return false;
}

static void survey_module(struct survey *survey, const struct point *point, struct module *module,
                          bool is_alone)
{
    const struct function_query *query = &point->function;
    survey->may_have_zones |=
        strncmp(path_base(module->path), TRACE_LIBRARY, strlen(TRACE_LIBRARY)) == 0;
    if (point->probe) {
        survey->has_module |= point_has_provider(point, module);
        return;
    }
    survey->is_inlined_by_go |= go_find_name(module, query) != NULL;
    /* Suggestions take half a second in Node, where the name is taken for the runtime's anyway. */
    if (query->module || (!(survey->language && is_alone) &&
                          (!survey->may_be_wrapper || !module_is_system_library(module))))
        function_query_suggest(query, module, &survey->suggestions);
    survey->has_module |=
        query->module && !strchr(query->module, '*') && function_query_fits_module(query, module);
}

static struct survey survey_target(const struct tasks *tasks, const struct point *point,
                                   bool is_alone)
{
    struct survey survey = {0};
    struct map seen = {0};
    map_each (entry, &tasks->processes) {
        survey.may_be_wrapper |= is_launched_wrapper(entry->pointer);
        vec_each (runtime, &((const struct process *)entry->pointer)->code.runtimes)
            if ((*runtime)->type->module_path && !point->probe && !point->function.address)
                survey.language = survey.language ?: (*runtime)->type->language;
    }
    map_each (entry, &tasks->processes) {
        vec_each (mapping, &((const struct process *)entry->pointer)->code.space) {
            if (!map_number(&seen, (uintptr_t)mapping->module))
                survey_module(&survey, point, mapping->module, is_alone);
            map_set_number(&seen, (uintptr_t)mapping->module, 1);
        }
    }
    map_free(&seen);
    return survey;
}

static const char *kind_of(const struct point *point)
{
    return point->probe ? "probe" : "function";
}

static int explain(struct trigger_functions *functions, size_t trigger, const struct point *point,
                   bool may_name_zone, struct error *err)
{
    bool is_alone = !functions->list->items[trigger].end;
    const struct function_query *query = &point->function;
    struct survey survey = survey_target(functions->tasks, point, is_alone);
    struct formatted period = format_duration(triggers_sampling_period_ns(functions->triggers));
    bool is_typo = survey.suggestions.is_surely_a_typo;
    char *near = suggestions_finish(&survey.suggestions);
    int result = 0;
    bool is_zone = may_name_zone && survey.may_have_zones;
    bool is_in_stacks = functions->is_sought_in_stacks[trigger] =
        !is_zone && is_alone &&
        (survey.is_inlined_by_go || (survey.language && !survey.has_module));
    if (is_zone)
        say("no function named '%s' is loaded, so it is taken for a zone's name%s", point->text,
            is_typo ? near : "");
    else if (is_in_stacks && survey.is_inlined_by_go)
        say("%s is inlined wherever it is called, so it is sought in samples, %s apart; name a "
            "function that calls it to have each call timed",
            point->text, period.text);
    else if (is_in_stacks)
        say("%s is no native function, so it is sought among the %s functions in samples, %s apart",
            point->text, survey.language, period.text);
    else if (survey.has_module && point->probe)
        result = error_set(err, "%s has no probe named '%s'; `rearview points` lists its probes",
                           point->provider, point->probe);
    else if (survey.has_module && query->address)
        result = error_set(err, "%s has no code at %s; give the address as its file counts it",
                           query->module, query->name);
    else if (survey.has_module)
        result = error_set(
            err, "%s has no function named '%s' (it may be inlined, or its name stripped)%s",
            query->module, query->name, near);
    else if (is_typo && !query->module && !survey.may_be_wrapper)
        result = error_set(
            err,
            "the target has no function named '%s'%s (If a library that is loaded later has it, "
            "write LIBRARY:%s.)",
            point->text, near, point->text);
    else
        say("no %s named '%s' is loaded yet, so it will be armed if a library or another program "
            "brings one%s",
            kind_of(point), point->text, near);
    free(near);
    return result;
}

static int check_short_limit(const struct trigger_functions *functions, size_t trigger,
                             struct error *err)
{
    const struct trigger_spec *spec = &functions->list->items[trigger];
    struct survey survey = survey_target(functions->tasks, functions->points[trigger], true);
    free(suggestions_finish(&survey.suggestions));
    struct formatted period = format_duration(triggers_sampling_period_ns(functions->triggers));
    if (!survey.may_have_zones)
        return error_usage(err,
                           "--%s cannot time %s, which is less than the %s between samples; "
                           "raise -F, or write " ZONE_PREFIX "%s if that is a zone",
                           spec->type->option, format_duration(spec->limit_ns).text, period.text,
                           spec->name);
    if (functions->was_found[trigger])
        say("only a zone named '%s' can fire its trigger: a function is timed to no less than the "
            "%s between samples",
            spec->name, period.text);
    return 0;
}

static int check_one(struct trigger_functions *functions, size_t trigger, struct error *err)
{
    const struct trigger_spec *spec = &functions->list->items[trigger];
    const struct point *points = functions->points[trigger];
    const char *zone = trigger_zone_name(spec);
    bool was_found = functions->was_found[trigger];
    if (zone && zone != spec->name)
        return 0;
    if (!functions->has_breakpoints &&
        (!functions->queries[trigger].name || (spec->percentile && was_found)))
        return error_set(err,
                         "%s needs hardware breakpoints, which only the perf sampler has; "
                         "`rearview doctor` says how to allow it, and --on-stall needs none",
                         spec->end          ? "a span between two points"
                         : spec->percentile ? "a percentile of a function's calls"
                                            : "a probe");
    if (triggers_is_too_short_to_sample(functions->triggers, trigger))
        return check_short_limit(functions, trigger, err);
    if (!was_found && explain(functions, trigger, points, zone, err) < 0)
        return -1;
    return spec->end && was_found && !functions->was_end_found[trigger]
               ? explain(functions, trigger, points + 1, false, err)
               : 0;
}

void trigger_functions_init(struct trigger_functions *functions, const struct trigger_list *list,
                            struct triggers *triggers, const struct tasks *tasks)
{
    *functions = (struct trigger_functions){.list = list, .triggers = triggers, .tasks = tasks};
    for (size_t i = 0; i < list->count; i++) {
        const struct trigger_spec *spec = &list->items[i];
        if (!trigger_type_names_function(spec->type))
            continue;
        point_parse(&functions->points[i][0], spec->begin ?: spec->name);
        if (spec->end)
            point_parse(&functions->points[i][1], spec->end);
        else if (!trigger_has_probe(spec))
            function_query_parse(&functions->queries[i], spec->name);
    }
}

bool trigger_functions_wants(const struct trigger_functions *functions, size_t trigger)
{
    return functions->points[trigger][1].text ||
           (functions->points[trigger][0].text && !triggers_is_exact(functions->triggers, trigger));
}

/* The first of the trigger's points that has not been found, or NULL. */
static const struct point *missing_point(const struct trigger_functions *functions, size_t trigger)
{
    const struct point *points = functions->points[trigger];
    return !functions->was_found[trigger]                         ? points
           : points[1].text && !functions->was_end_found[trigger] ? points + 1
                                                                  : NULL;
}

void trigger_functions_publish(const struct trigger_functions *functions)
{
    for (size_t i = 0; i < functions->list->count; i++) {
        if (missing_point(functions, i))
            continue;
        triggers_set_found(functions->triggers, i);
        if (!functions->has_breakpoints && trigger_functions_wants(functions, i))
            triggers_set_partial(functions->triggers, i);
    }
}

int trigger_functions_check(struct trigger_functions *functions, struct error *err)
{
    trigger_functions_publish(functions);
    for (size_t i = 0; i < functions->list->count; i++)
        if (trigger_functions_wants(functions, i) && check_one(functions, i, err) < 0)
            return -1;
    functions->is_checked = true;
    return 0;
}

static void note_missing(const struct trigger_spec *spec, const struct point *point,
                         const char *verb, struct note_sink notes)
{
    const char *zone = trigger_zone_name(spec);
    if (zone && zone != spec->name)
        note_send(notes, "no zone named '%s' was ever seen, so its trigger could not fire", zone);
    else
        note_send(notes, "no %s named '%s' was ever %s%s, so its trigger could not fire",
                  kind_of(point), point->text, verb, zone ? ", nor any such zone" : "");
}

void trigger_functions_free(struct trigger_functions *functions, const char *verb)
{
    /* A call that Go has inlined may have been seen only in a parked goroutine. */
    for (size_t i = 0; i < functions->list->count; i++)
        functions->was_found[i] |=
            functions->is_sought_in_stacks[i] && triggers_status(functions->triggers, i).seen_count;
    trigger_functions_publish(functions);
    for (size_t i = 0; i < functions->list->count; i++) {
        const struct point *missing = missing_point(functions, i);
        if (functions->is_checked && trigger_functions_wants(functions, i) && missing)
            note_missing(&functions->list->items[i], missing,
                         functions->is_sought_in_stacks[i] ? "seen in a stack" : verb,
                         functions->tasks->out.notes);
        function_query_free(&functions->queries[i]);
        point_free(&functions->points[i][0]);
        point_free(&functions->points[i][1]);
    }
}
