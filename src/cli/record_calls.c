#include "cli/record_calls.h"

#include <unistd.h>

#include "base/file.h"
#include "source/calls/module_kind.h"

/* The file that execvp() would run, or -1. */
static int open_program(const char *name)
{
    if (strchr(name, '/'))
        return file_open_regular(name);
    int fd = -1;
    char *folders = must_strdup(getenv("PATH") ?: "/bin:/usr/bin"), *rest = folders;
    for (const char *folder; fd < 0 && (folder = strsep(&rest, ":"));) {
        char *path = must_format("%s/%s", *folder ? folder : ".", name);
        fd = access(path, X_OK) == 0 ? file_open_regular(path) : -1;
        free(path);
    }
    free(folders);
    return fd;
}

int calls_from_settings(const struct call_settings *settings, struct record_options *record,
                        struct error *err)
{
    if (!settings->chosen.count)
        return settings->excluded.count || settings->min_duration_ns
                   ? error_usage(err, "--no-calls and --min-duration need --calls")
                   : 0;
    if (!record->command || record->source.scope.kind != SCOPE_PROCESSES)
        return error_usage(err, "--calls patches a program as it starts, so it needs -- COMMAND, "
                                "and no other target");
    if (record->source.intel_pt.is_wanted)
        return error_usage(err, "--calls changes the program's code in memory, so --intel-pt could "
                                "not be decoded; choose one of them");
    int fd = open_program(record->command[0]);
    const char *refusal = fd >= 0 ? program_preload_refusal(fd) : NULL;
    if (fd >= 0)
        close(fd);
    if (refusal)
        return error_set(err,
                         "--calls cannot trace %s: %s; without --calls it can still be sampled",
                         record->command[0], refusal);
    record->source.calls = (struct call_options){settings->chosen.items, settings->excluded.items,
                                                 settings->min_duration_ns};
    return 0;
}
