#include "event/info.h"

#include <sys/utsname.h>
#include <unistd.h>

#include "base/file.h"

#define MAX_NOTES 64
#define MAX_TRACED_MODULES 1024
#define TEXT(key, member)                                  \
    {                                                      \
        key, offsetof(struct recording_info, member), true \
    }
#define NUMBER(key, member)                                 \
    {                                                       \
        key, offsetof(struct recording_info, member), false \
    }

const struct info_field info_fields[] = {
    TEXT("recorder", recorder),
    TEXT("host", host),
    TEXT("kernel", kernel),
    TEXT("architecture", architecture),
    TEXT("cpu_model", cpu_model),
    NUMBER("cpu_count", cpu_count),
    TEXT("target", target),
    NUMBER("target_pid", target_pid),
    TEXT("clock", clock),
    NUMBER("wall_at_ns", wall.time_ns),
    NUMBER("wall_unix_ns", wall.other_ns),
    TEXT("sample_event", sample_event),
    NUMBER("sample_hz", sample_hz),
    NUMBER("stack_size", stack_size),
    NUMBER("samples_kernel", samples_kernel),
    NUMBER("began_ns", began_ns),
    NUMBER("start_ns", start_ns),
    NUMBER("end_ns", end_ns),
    TEXT("dropped_by", dropped_by),
    TEXT("outcome", outcome),
    NUMBER("outcome_code", outcome_code),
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
