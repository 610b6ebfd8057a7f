#include "report/diff/diff.h"

#include <signal.h>

#include "base/file.h"
#include "base/output.h"
#include "cli/commands.h"
#include "cli/reading.h"
#include "export/export.h"
#include "input/folder.h"

struct settings {
    bool json, blocked;
    const char *per, *output, *event, *symfs;
};

static const struct option_spec options[] = {
    {0, "per", "WHAT", OPTION_TEXT, offsetof(struct settings, per),
     "Scale by requests: a zone, call or event to count, frame, or N,M"},
    {0, "json", NULL, OPTION_FLAG, offsetof(struct settings, json),
     "Print all of it as JSON, for scripts"},
    {'o', "output", "OUT.svg", OPTION_TEXT, offsetof(struct settings, output),
     "Also write a flame graph of B, coloured by what changed"},
    {0, "blocked", NULL, OPTION_FLAG, offsetof(struct settings, blocked),
     "Draw blocked time in place of samples"},
    {0, "event", "NAME", OPTION_TEXT, offsetof(struct settings, event),
     "Only the samples of this event"},
    SYMFS_OPTION(struct settings),
    {0},
};

static int draw(const struct merged *merged, const char *path, struct error *err)
{
    struct output output;
    signal(SIGXFSZ, SIG_IGN);
    if (output_open(&output, path, err) < 0)
        return -1;
    int result = export_merged_to_fd(export_format_named("svg"), merged, output.fd, path, err)
                     ?: output_publish(&output, err);
    output_close(&output);
    return result;
}

static int compare(const struct settings *settings, struct input *inputs[2], struct error *err)
{
    struct diff diff;
    int result = diff_find(&diff, inputs, settings->per, err);
    if (result == 0 && settings->output)
        result = draw(settings->blocked ? diff.waits : diff.samples, settings->output, err);
    if (result == 0)
        (settings->json ? diff_print_json : diff_print)(&diff, stdout);
    fflush(stdout);
    diff_free(&diff);
    return result;
}

static int run(void *context, char **operands, struct error *err)
{
    const struct settings *settings = context;
    if (settings->output && !path_has_suffix(settings->output, ".svg"))
        return error_usage(err, "-o writes a flame graph, so its name must end in .svg");
    if (settings->blocked && !settings->output)
        return error_usage(err, "--blocked is for the flame graph of -o; the text has the waits");
    for (size_t i = 0; i < 2; i++)
        if (path_is_collection(operands[i]))
            return error_usage(err, "%s is a folder, and diff compares two recordings",
                               operands[i]);
    struct input *inputs[2] = {0};
    int result = 0;
    for (size_t i = 0; i < 2 && result == 0; i++) {
        inputs[i] = reading_open(operands[i], true, settings->symfs, err);
        if (inputs[i])
            inputs[i]->only_event = settings->event;
        else
            result = -1;
    }
    result = result ?: compare(settings, inputs, err);
    for (size_t i = 0; i < 2 && inputs[i]; i++)
        reading_finish(inputs[i]);
    return result;
}

const struct command diff_command = {
    .name = "diff",
    .operands = "FILE-A FILE-B",
    .summary = "Say what grew from one recording to another",
    .examples = "  rearview diff before.rv after.rv\n"
                "  rearview diff before.rv after.rv --per request -o grew.svg\n"
                "  rearview diff before.rv after.rv --per 12000,9500\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .min_operands = 2,
    .max_operands = 2,
    .run = run,
};
