#include "cli/saving.h"

#include <sys/stat.h>

#include "analysis/spike.h"
#include "base/progress.h"
#include "base/text.h"
#include "export/export.h"
#include "report/report.h"

/* A larger file can have a hundred million calls, and the next snapshot waits for this summary. */
#define LARGEST_WITH_CALLS (4 * MIB)

static int convert(int rv_fd, const struct output *output, struct error *err)
{
    struct input *input = input_open_fd(rv_fd, "the recording", err);
    int result = input ? export_to_fd(export_format_for_path(output->path), input, RANGE_ALL,
                                      output->fd, output->path, err)
                       : -1;
    input_close(input);
    return result;
}

rv_converter saving_converter(const char *path)
{
    return export_format_for_path(path) ? convert : NULL;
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

void saving_describe(int rv_fd, const char *path, uint64_t triggers_from_ns)
{
    struct error err;
    struct input *input = input_open_fd(rv_fd, "the recording", &err);
    struct stat status;
    if (input && fstat(rv_fd, &status) == 0)
        input->skips_calls = (uint64_t)status.st_size > LARGEST_WITH_CALLS;
    char *text = NULL;
    size_t size;
    FILE *out = input ? open_memstream(&text, &size) : NULL;
    struct report_options options = {REPORT_BRIEF, .triggers_from_ns = triggers_from_ns};
    bool is_described = out && report_write(input, options, out, &err) == 0;
    if (is_described && input->has_skipped_calls)
        fputs("The traced calls are too many to sum up here; the report has them.\n", out);
    if (is_described && path)
        print_next_steps(path, out);
    if (out)
        fclose(out);
    if (is_described)
        progress_print_above(text);
    free(text);
    input_close(input);
}

uint64_t saving_find_cause(int rv_fd)
{
    struct error err;
    struct spike spike;
    struct input *input = input_open_fd(rv_fd, "the recording", &err);
    uint64_t key =
        input && spike_read(input, &spike, &err) == 0 ? spike_key(input->catalog, &spike) : 0;
    input_close(input);
    return key;
}
