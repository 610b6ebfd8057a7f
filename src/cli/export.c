#include "export/export.h"

#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/output.h"
#include "cli/command.h"
#include "cli/reading.h"

#define FORMATS "perfetto, jsonl or folded"

struct settings {
    const char *output, *format, *event;
    struct between between;
    const char *symfs;
};

static const struct option_spec options[] = {
    {'o', "output", "OUT", OPTION_TEXT, offsetof(struct settings, output),
     "Where to write; - is stdout, the default"},
    {0, "format", "FORMAT", OPTION_TEXT, offsetof(struct settings, format),
     FORMATS "; by default, from OUT's suffix"},
    {0, "event", "NAME", OPTION_TEXT, offsetof(struct settings, event),
     "Only the samples of this event"},
    BETWEEN_OPTION(struct settings),
    SYMFS_OPTION(struct settings),
    {0},
};

static bool is_same_file(const struct input *input, const char *path)
{
    struct stat in, out;
    return fstat(fileno(input->file), &in) == 0 && stat(path, &out) == 0 &&
           in.st_dev == out.st_dev && in.st_ino == out.st_ino;
}

static int write_file(const struct export_format *format, struct input *input, struct range range,
                      const char *path, struct error *err)
{
    if (is_same_file(input, path))
        return error_usage(err, "%s is the recording itself; choose another output", path);
    struct output output;
    if (output_open(&output, path, err) < 0)
        return -1;
    signal(SIGXFSZ, SIG_IGN);
    int result = export_to_fd(format, input, range, output.fd, path, err);
    if (result == 0)
        result = output_publish(&output, err);
    output_close(&output);
    return result;
}

static int run(void *context, char **operands, struct error *err)
{
    const struct settings *settings = context;
    const char *path = settings->output ?: "-";
    const struct export_format *format =
        settings->format ? export_format_named(settings->format) : export_format_for_path(path);
    if (!format && settings->format)
        return error_usage(err, "'%s' is not a format; choose " FORMATS, settings->format);
    if (!format)
        return error_usage(
            err, "give -o a name that ends in .pftrace, .jsonl or .folded, or --format " FORMATS);
    if (format->is_binary && strcmp(path, "-") == 0 && isatty(STDOUT_FILENO))
        return error_usage(err, "the %s format is binary; give -o a file", format->name);
    struct input *input =
        reading_open(operands[0], settings->between.edges[0], settings->symfs, err);
    if (!input)
        return -1;
    input->only_event = settings->event;
    struct range range = RANGE_ALL;
    int result =
        settings->between.edges[0] ? report_survey(input, settings->between, &range, NULL, err) : 0;
    if (result == 0)
        result = write_file(format, input, range, path, err);
    reading_finish(input);
    return result;
}

const struct command export_command = {
    .name = "export",
    .operands = "FILE",
    .summary = "Convert a recording to another format",
    .examples =
        "  rearview export rearview.rv -o trace.pftrace\n"
        "  rearview export rearview.rv --format jsonl -o - | jq 'select(.type == \"blocked\")'\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
