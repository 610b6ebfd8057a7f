#include "event/info.h"

#include <sys/utsname.h>
#include <unistd.h>

#include "base/file.h"

#define MAX_NOTES 64
#define MAX_TRACED_MODULES 1024
#define TEXT(member) offsetof(struct recording_info, member), true
#define NUMBER(member) offsetof(struct recording_info, member), false

const struct info_field info_fields[] = {
    {"recorder", TEXT(recorder)},
    {"host", TEXT(host)},
    {"kernel", TEXT(kernel)},
    {"architecture", TEXT(architecture)},
    {"cpu_model", TEXT(cpu_model)},
    {"cpu_count", NUMBER(cpu_count)},
    {"target", TEXT(target)},
    {"program", TEXT(program)},
    {"target_pid", NUMBER(target_pid)},
    {"clock", TEXT(clock)},
    {"wall_at_ns", NUMBER(wall.time_ns)},
    {"wall_unix_ns", NUMBER(wall.other_ns)},
    {"sampler", TEXT(sampler)},
    {"sample_event", TEXT(sample_event)},
    {"sample_hz", NUMBER(sample_hz)},
    {"stack_size", NUMBER(stack_size)},
    {"samples_kernel", NUMBER(samples_kernel)},
    {"state_tick_ns", NUMBER(state_tick_ns)},
    {"watches_quotas", NUMBER(watches_quotas)},
    {"began_ns", NUMBER(began_ns)},
    {"start_ns", NUMBER(start_ns)},
    {"end_ns", NUMBER(end_ns)},
    {"dropped_by", TEXT(dropped_by)},
    {"triggers_from_ns", NUMBER(triggers_from_ns)},
    {"severity_ns", NUMBER(severity_ns)},
    {"series", TEXT(series)},
    {"cause", NUMBER(cause)},
    {"outcome", TEXT(outcome)},
    {"outcome_code", NUMBER(outcome_code)},
    {0},
};

void info_describe_machine(struct recording_info *info)
{
    struct utsname system;
    uname(&system);
    info->host = must_strdup(system.nodename);
    info->kernel = must_strdup(system.release);
    info->architecture = must_strdup(system.machine);
    info->cpu_count = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);

    char text[1024];
    file_read_text(text, sizeof text, "/proc/cpuinfo");
    const char *line = strstr(text, "model name");
    const char *model = line ? strstr(line, ": ") : NULL;
    if (model)
        info->cpu_model = must_format("%.*s", (int)strcspn(model + 2, "\n"), model + 2);
}

char *info_program(const struct recording_info *info)
{
    if (info->program || !info->target)
        return info->program ? must_strdup(info->program) : NULL;
    /* Other files have only a command line, or the name of a wide scope. */
    if (!info->target_pid && info->recorder && strncmp(info->recorder, "rearview", 8) == 0)
        return must_strdup(info->target);
    bool is_quoted = *info->target == '\'';
    const char *start = info->target + is_quoted;
    char *word = must_format("%.*s", (int)strcspn(start, is_quoted ? "'" : " "), start);
    char *name = must_strdup(path_base(word));
    free(word);
    return name;
}

bool info_add_note(struct recording_info *info, const char *note)
{
    vec_each (known, &info->notes)
        if (strcmp(*known, note) == 0)
            return false;
    if (info->notes.count == MAX_NOTES)
        return false;
    vec_push(&info->notes, must_strdup(note));
    return true;
}

static void traced_module_free(struct traced_module *module)
{
    free(module->path);
    free(module->method);
    free(module->refusal);
}

void info_set_traced_module(struct recording_info *info, const struct traced_module *module)
{
    size_t at = 0;
    while (at < info->traced_modules.count &&
           strcmp(info->traced_modules.items[at].path, module->path) != 0)
        at++;
    if (at == MAX_TRACED_MODULES)
        return;
    struct traced_module *kept = vec_at(&info->traced_modules, at);
    traced_module_free(kept);
    *kept = *module;
    kept->path = must_strdup(module->path);
    kept->method = must_strdup(module->method);
    kept->refusal = must_strdup(module->refusal);
}

void info_copy(struct recording_info *copy, const struct recording_info *info)
{
    *copy = *info;
    for (const struct info_field *field = info_fields; field->key; field++)
        if (field->is_text && *info_text(info, field))
            *info_text(copy, field) = must_strdup(*info_text(info, field));
    memset(&copy->notes, 0, sizeof copy->notes);
    vec_each (note, &info->notes)
        info_add_note(copy, *note);
    memset(&copy->traced_modules, 0, sizeof copy->traced_modules);
    vec_each (module, &info->traced_modules)
        info_set_traced_module(copy, module);
}

void info_free(struct recording_info *info)
{
    for (const struct info_field *field = info_fields; field->key; field++)
        if (field->is_text)
            free(*info_text(info, field));
    vec_free_objects(&info->notes);
    vec_each (module, &info->traced_modules)
        traced_module_free(module);
    vec_free(&info->traced_modules);
    *info = (struct recording_info){0};
}
