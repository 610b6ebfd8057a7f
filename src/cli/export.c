#include "export/export.h"

#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/output.h"
#include "base/say.h"
#include "cli/commands.h"
#include "cli/reading.h"

#define FORMATS "html, perfetto, jsonl, folded, pprof, svg or lldb"
#define MERGING_FORMATS "folded, pprof or svg"

struct settings {
    const char *output, *format, *event;
    bool blocked, lines;
    struct between between;
    const char *symfs, *metrics_folder;
};

static const struct option_spec options[] = {
    {'o', "output", "OUT", OPTION_TEXT, offsetof(struct settings, output),
     "Where to write; - is stdout, the default"},
    {0, "format", "FORMAT", OPTION_TEXT, offsetof(struct settings, format),
     FORMATS "; by default, from OUT's suffix"},
    {0, "event", "NAME", OPTION_TEXT, offsetof(struct settings, event),
     "Only the samples of this event"},
    {0, "blocked", NULL, OPTION_FLAG, offsetof(struct settings, blocked),
     "Blocked time in place of samples, for " MERGING_FORMATS},
    BETWEEN_OPTION(struct settings),
    LINES_OPTION(struct settings),
    SYMFS_OPTION(struct settings),
    METRICS_OPTION(struct settings),
    {0},
};

struct job {
    const struct settings *settings;
    const struct export_format *format;
    const char *path;
};

static bool is_same_file(const char *operand, const char *path)
{
    struct stat in, out;
    return (strcmp(operand, "-") == 0 ? fstat(STDIN_FILENO, &in) : stat(operand, &in)) == 0 &&
           stat(path, &out) == 0 && in.st_dev == out.st_dev && in.st_ino == out.st_ino;
}

static int check(const struct job *job, char **operands, struct error *err)
{
    const struct settings *settings = job->settings;
    const struct export_format *format = job->format;
    if (!format && settings->format)
        return error_usage(err, "'%s' is not a format; choose " FORMATS, settings->format);
    if (!format)
        return error_usage(
            err, "give -o a name that ends in .html, .pftrace, .jsonl, .folded, .pprof or "
                 ".svg, or --format " FORMATS);
    if (format->write_folder && strcmp(job->path, "-") == 0)
        return error_usage(err, "the %s format is a folder; give -o its name", format->name);
    if (format->write_folder && (settings->between.edges[0] || settings->event || settings->lines))
        return error_usage(err,
                           "the %s format holds the whole trace as it was taken, so it takes no "
                           "--between, --event or --lines",
                           format->name);
    if (format->is_binary && strcmp(job->path, "-") == 0 && isatty(STDOUT_FILENO))
        return error_usage(err, "the %s format is binary; give -o a file", format->name);
    if (operands[1] && !format->write_merged && !format->write_inputs)
        return error_usage(err,
                           "unexpected argument '%s': the %s format holds one recording; several "
                           "merge into " MERGING_FORMATS ", or make one html page",
                           operands[1], format->name);
    if (settings->blocked && !format->write_merged)
        return error_usage(err, "--blocked is for " MERGING_FORMATS "; %s always has the waits",
                           format->name);
    if (settings->blocked && settings->event)
        return error_usage(err, "--event picks samples, and --blocked has none; give one of them");
    for (char **operand = operands; *operand; operand++)
        if (is_same_file(*operand, job->path))
            return error_usage(err, "%s is the recording itself; choose another output", job->path);
    return 0;
}

static struct input *open_input(void *context, const char *operand, struct error *err)
{
    const struct job *job = context;
    const struct settings *settings = job->settings;
    bool rereads = settings->between.edges[0] || job->format->rereads;
    struct input *input = reading_open(operand, rereads, settings->symfs, err);
    if (!input)
        return NULL;
    input->metrics_folder = settings->metrics_folder;
    input->only_event = settings->event;
    input->catalog->keeps_plumbing = !job->format->write_inputs; /* The page is a report. */
    if (settings->lines)
        input_want_lines(input);
    return input;
}

static struct input *open_range(struct job *job, const char *operand, struct range *range,
                                struct error *err)
{
    struct between between = job->settings->between;
    struct input *input = open_input(job, operand, err);
    *range = RANGE_ALL;
    if (input && between.edges[0] && between_find(between, input, range, NULL, err) < 0) {
        reading_finish(input);
        return NULL;
    }
    return input;
}

static int publish(struct output *output, int result, struct error *err)
{
    if (result == 0)
        result = output_publish(output, err);
    output_close(output);
    return result;
}

static int convert_one(struct job *job, const char *operand, struct error *err)
{
    struct range range;
    struct input *input = open_range(job, operand, &range, err);
    if (!input)
        return -1;
    struct output output;
    int result = job->format->write_folder ? job->format->write_folder(input, job->path, err)
                                           : output_open(&output, job->path, err);
    if (result == 0 && !job->format->write_folder)
        result = publish(&output,
                         export_to_fd(job->format, input, range, output.fd, job->path, err), err);
    reading_finish(input);
    return result;
}

/* One input is open at a time, so there can be thousands. */
static int merge(struct job *job, char **operands, struct error *err)
{
    struct output output;
    if (output_open(&output, job->path, err) < 0)
        return -1;
    struct merged *merged = merged_new((struct merge_options){.blocked = job->settings->blocked,
                                                              .with_rest = job->format->compares});
    int result = 0;
    for (; *operands && result == 0; operands++) {
        struct range range;
        struct input *input = open_range(job, *operands, &range, err);
        result = input ? merged_add(merged, input, range, err) : -1;
        if (input)
            reading_finish(input);
    }
    if (result == 0)
        result = export_merged_to_fd(job->format, merged, output.fd, job->path, err);
    if (result == 0 && !merged->total.count)
        say("warning: the profile is empty: %s",
            merged->options.blocked ? "no thread is known to have blocked"
                                    : "there are no samples; --blocked shows where threads waited");
    merged_free(merged);
    return publish(&output, result, err);
}

static int write_inputs(struct job *job, char **operands, struct error *err)
{
    struct export_inputs inputs = {operands, job->settings->between, open_input, reading_finish,
                                   job};
    struct output output;
    if (output_open(&output, job->path, err) < 0)
        return -1;
    return publish(&output, export_inputs_to_fd(job->format, &inputs, output.fd, job->path, err),
                   err);
}

static int run(void *context, char **operands, struct error *err)
{
    const struct settings *settings = context;
    struct job job = {.settings = settings, .path = settings->output ?: "-"};
    job.format =
        settings->format ? export_format_named(settings->format) : export_format_for_path(job.path);
    if (check(&job, operands, err) < 0)
        return -1;
    signal(SIGXFSZ, SIG_IGN);
    int result = job.format->write_inputs   ? write_inputs(&job, operands, err)
                 : job.format->write_merged ? merge(&job, operands, err)
                                            : convert_one(&job, operands[0], err);
    if (result == 0 && job.format->holds)
        say("before you send it: it holds %s", job.format->holds);
    return result;
}

const struct command export_command = {
    .name = "export",
    .operands = "FILE...",
    .summary = "Convert a recording to another format, or merge several",
    .examples =
        "  rearview export rearview.rv -o spike.html\n"
        "  rearview export spikes/ -o spikes.html\n"
        "  rearview export rearview.rv -o trace.pftrace\n"
        "  rearview export rearview.rv -o flames.svg --lines\n"
        "  rearview export rearview.rv -o waits.svg --blocked\n"
        "  rearview export rearview.rv -o grew.svg --between 1 2\n"
        "  rearview export rearview.rv --format lldb -o bundle\n"
        "  rearview export snapshots/*.rv -o fleet.pprof\n"
        "  rearview export rearview.rv --format jsonl -o - | jq 'select(.type == \"blocked\")'\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .min_operands = 1,
    .max_operands = UINT_MAX,
    .run = run,
};
