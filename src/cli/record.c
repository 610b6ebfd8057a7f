#include <limits.h>
#include <unistd.h>

#include "base/say.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"
#include "export/export.h"
#include "export/report_text.h"
#include "recorder/recorder.h"

#define SMALLEST_MEMORY (64 * KIB)
#define SMALLEST_STACK 256
#define LARGEST_STACK (64 * KIB)

struct settings {
    struct record_options options;
    const char *clock;
};

#define FIELD(member) offsetof(struct settings, options.member)

static const struct option_spec options[] = {
    {'p', "pid", "PID|NAME", OPTION_TEXT, FIELD(process),
     "Attach to a running process and its children"},
    {'o', "output", "FILE", OPTION_TEXT, FIELD(output),
     "Where to write (rearview.rv); .pftrace is for Perfetto, - is stdout"},
    {0, "last", "TIME", OPTION_DURATION, FIELD(last_ns), "How much history to keep (30s)"},
    {0, "memory", "SIZE", OPTION_SIZE, FIELD(memory_bytes),
     "The most memory that the history may take (64M)"},
    {0, "stream", NULL, OPTION_FLAG, FIELD(stream), "Keep everything, writing the file as it goes"},
    {'d', "duration", "TIME", OPTION_DURATION, FIELD(duration_ns),
     "Stop recording after this long"},
    {'F', "frequency", "HZ", OPTION_COUNT, FIELD(source.sample_hz),
     "Stack samples for each second of CPU time (999)"},
    {0, "stack-size", "SIZE", OPTION_SIZE, FIELD(source.stack_size),
     "How much of a stack to unwind (32K; at most 64K)"},
    {0, "clock", "CLOCK", OPTION_TEXT, offsetof(struct settings, clock),
     "mono (the default), mono_raw or boot"},
    {0},
};

static int convert(int rv_fd, const struct output *output, struct error *err)
{
    struct input *input = input_open_fd(rv_fd, "the recording", err);
    int result = input ? export_to_fd(export_format_for_path(output->path), input, RANGE_ALL,
                                      output->fd, output->path, err)
                       : -1;
    input_close(input);
    return result;
}

static void print_next_steps(const char *path, FILE *out)
{
    char *word = text_shell_word(path);
    const struct export_format *format = export_format_for_path(path);
    if (!format) {
        fputs("Report:   rearview report ", out);
        text_print(out, word, SIZE_MAX);
        fputc('\n', out);
    }
    if (!format || format->write == export_perfetto) {
        fputs("Timeline: rearview view ", out);
        text_print(out, word, SIZE_MAX);
        fputc('\n', out);
    }
    free(word);
}

static void describe(int rv_fd, const char *path)
{
    struct error err;
    struct input *input = input_open_fd(rv_fd, "the recording", &err);
    struct report report = {0};
    char *text;
    size_t size;
    FILE *out =
        input && report_make(&report, input, &err) == 0 ? open_memstream(&text, &size) : NULL;
    if (out) {
        fputc('\n', out);
        report_print_brief(&report, out);
        if (path)
            print_next_steps(path, out);
        fclose(out);
        say_block(text);
        free(text);
    }
    report_free(&report);
    input_close(input);
}

static int check(const struct record_options *record, struct error *err)
{
    if (!record->command == !record->process)
        return error_usage(err, record->command
                                    ? "give either -p or a command, not both"
                                    : "say what to record: -- COMMAND, or -p PID or NAME");
    if (record->stream && (record->last_ns || record->memory_bytes))
        return error_usage(err,
                           "--stream keeps everything, so --last and --memory do not go with it");
    if (record->stream && record->convert)
        return error_usage(
            err, "--stream writes only .rv files; convert one afterwards with rearview export");
    if (record->memory_bytes && record->memory_bytes < SMALLEST_MEMORY)
        return error_usage(err, "--memory must be at least 64K, not %s",
                           format_size(record->memory_bytes).text);
    if (record->source.stack_size < SMALLEST_STACK || record->source.stack_size > LARGEST_STACK)
        return error_usage(
            err, "--stack-size must be from 256 bytes to 64K, which is the kernel's limit, not %s",
            format_size(record->source.stack_size).text);
    if (strcmp(record->output, "-") == 0 && isatty(STDOUT_FILENO))
        return error_usage(err, "a recording is binary; send -o - into a pipe or a file");
    return 0;
}

static int run(void *context, char **operands, struct error *err)
{
    const struct settings *settings = context;
    struct record_options record = settings->options;
    record.command = *operands ? operands : NULL;
    record.output = record.output ?: "rearview.rv";
    record.convert = export_format_for_path(record.output) ? convert : NULL;
    record.describe = describe;
    record.source.sample_hz = record.source.sample_hz ?: 999;
    record.source.stack_size = record.source.stack_size ?: 32 * KIB;
    if (clock_parse(settings->clock ?: "mono", &record.source.clock, err) < 0 ||
        check(&record, err) < 0)
        return -1;
    record.stream |= strcmp(record.output, "-") == 0 && !record.last_ns && !record.memory_bytes;
    record.last_ns = record.last_ns ?: 30 * SECOND;
    record.memory_bytes = record.memory_bytes ?: 64 * MIB;
    return recorder_run(&record, err);
}

const struct command record_command = {
    .name = "record",
    .operands = "[-- COMMAND...]",
    .summary = "Record a program; save on Ctrl-C, at --duration or when it ends",
    .examples = "  rearview record -- ./server --port 8080\n"
                "  rearview record -p redis-server --last 10s\n"
                "  rearview record --stream -o build.rv -- make\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .max_operands = UINT_MAX,
    .operands_are_a_command = true,
    .run = run,
};
