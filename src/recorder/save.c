#include "recorder/save.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/say.h"
#include "store/record.h"

void save_announce(const struct output *output, int rv_fd, const struct record_options *options)
{
    struct stat status;
    if (output->in_place || fstat(output->fd, &status) < 0)
        say("wrote the recording to %s", strcmp(output->path, "-") == 0 ? "stdout" : output->path);
    else
        say("wrote %s (%s)", output->path, format_size((uint64_t)status.st_size).text);
    if (rv_fd >= 0)
        options->describe(rv_fd, output->in_place ? NULL : output->path);
}

static int write_through(struct snapshot *snapshot, int rv_fd, const struct output *output,
                         const struct record_options *options, struct error *err)
{
    if (snapshot_write(snapshot, rv_fd) < 0)
        return output_failed(rv_fd == output->fd ? output->path : "a scratch file in $TMPDIR", err);
    if (options->convert)
        return options->convert(rv_fd, output, err);
    if (rv_fd != output->fd && snapshot_write(snapshot, output->fd) < 0)
        return output_failed(output->path, err);
    return 0;
}

int save_snapshot(struct snapshot *snapshot, const char *path, const struct record_options *options,
                  struct output *output, struct error *err)
{
    if (output_open(output, path, err) < 0)
        return -1;
    /* There must be an .rv file that can be read back. */
    bool needs_scratch = options->convert || output->in_place;
    int rv_fd = needs_scratch ? file_open_scratch(err) : output->fd;
    int result = rv_fd < 0 ? -1 : write_through(snapshot, rv_fd, output, options, err);
    if (result == 0)
        result = output_publish(output, err);
    if (result == 0)
        save_announce(output, rv_fd, options);
    if (needs_scratch && rv_fd >= 0)
        close(rv_fd);
    if (result < 0)
        output_close(output);
    return result;
}

void save_outcome(const struct output *output, const struct recording_info *info)
{
    struct buffer record = {0};
    record_put_info(&record, &(struct recording_info){.outcome = info->outcome,
                                                      .outcome_code = info->outcome_code});
    if (!output->in_place)
        lseek(output->fd, 0, SEEK_END);
    if (file_write_all(output->fd, record.items, record.count) < 0 && !output->in_place)
        say("cannot add the command's exit status to %s: %m", output->path);
    vec_free(&record);
}
