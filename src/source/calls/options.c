#include "source/calls/options.h"

#include <unistd.h>

#include "base/file.h"
#include "source/calls/module_kind.h"
#include "source/intel_pt/options.h"

#define FIELD(member) offsetof(struct call_options, member)

const struct option_spec call_option_table[] = {
    {0, "calls", "PATTERN", OPTION_MAYBE_TEXTS, FIELD(chosen),
     "Trace every call in the command, or in MODULE:FUNC globs: 'libz*:*'"},
    {0, "no-calls", "PATTERN", OPTION_TEXTS, FIELD(excluded), "Leave these functions untraced"},
    {0, "min-duration", "TIME", OPTION_DURATION, FIELD(min_duration_ns),
     "Drop shorter calls, so that the history of calls reaches further"},
    {0},
};

bool call_options_are_on(const void *options)
{
    return ((const struct call_options *)options)->chosen.count;
}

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

int call_options_configure(void *context, const struct source_config *config, struct error *err)
{
    const struct call_options *options = context;
    if (!options->chosen.count)
        return options->excluded.count || options->min_duration_ns
                   ? error_usage(err, "--no-calls and --min-duration need --calls")
                   : 0;
    if (!config->command || config->scope.kind != SCOPE_PROCESSES)
        return error_usage(err, "--calls patches a program as it starts, so it needs -- COMMAND, "
                                "and no other target");
    if (source_options(config, &pt_source_type))
        return error_usage(err, "--calls changes the program's code in memory, so --intel-pt could "
                                "not be decoded; choose one of them");
    int fd = open_program(config->command[0]);
    const char *refusal = fd >= 0 ? program_preload_refusal(fd) : NULL;
    if (fd >= 0)
        close(fd);
    if (refusal)
        return error_set(err,
                         "--calls cannot trace %s: %s; without --calls it can still be sampled",
                         config->command[0], refusal);
    return 0;
}
