#include <signal.h>
#include <unistd.h>

#include "base/say.h"
#include "cli/commands.h"
#include "i915_tools/fifo.h"

struct settings {
    const char *dump, *fifo;
    bool quits;
};

static const struct option_spec options[] = {
    {'d', "dump", "FILE", OPTION_TEXT, offsetof(struct settings, dump),
     "Write the circular buffer to this file"},
    {'q', "quit", NULL, OPTION_FLAG, offsetof(struct settings, quits),
     "End the recorder, after any dump"},
    {'f', "command-fifo", "PATH", OPTION_TEXT, offsetof(struct settings, fifo),
     "The recorder's FIFO (" FIFO_DEFAULT_PATH ")"},
    {0},
};

static int dump(const char *fifo, const char *name, struct error *err)
{
    char *folder = *name == '/' ? NULL : getcwd(NULL, 0);
    if (*name != '/' && !folder)
        return error_set(err, "cannot find the current folder: %m; give -d an absolute path");
    char *path = folder ? must_format("%s/%s", folder, name) : must_strdup(name);
    int result = fifo_send(fifo, FIFO_DUMP, path, err);
    if (result > 0)
        say("wrote %s", name);
    else if (result == 0)
        say("asked for %s; that recorder does not say whether it has written it", name);
    free(folder);
    free(path);
    return result;
}

static int run(void *context, char **operands, struct error *err)
{
    (void)operands;
    const struct settings *settings = context;
    const char *fifo = settings->fifo ?: FIFO_DEFAULT_PATH;
    if (!settings->dump && !settings->quits)
        return error_usage(err, "say what to do: -d FILE, -q, or both");
    signal(SIGPIPE, SIG_IGN);
    /* After a failed dump the recorder stays, since it has the only copy. */
    if (settings->dump && dump(fifo, settings->dump, err) < 0)
        return -1;
    return settings->quits && fifo_send(fifo, FIFO_QUIT, NULL, err) < 0 ? -1 : 0;
}

const struct command i915_control_command = {
    .name = "i915 control",
    .link = "i915-perf-control",
    .operands = "",
    .summary = "Dump that recorder's buffer or end it, as i915-perf-control does",
    .examples = "  sudo rearview i915 control -d stutter.record\n"
                "  rearview i915 control -f ~/gpu.fifo -d last.record -q\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
