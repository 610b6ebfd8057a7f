#include "recorder/rv_file.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/units.h"

int rv_file_open(struct rv_file *file, const char *path, rv_converter convert, struct error *err)
{
    *file = (struct rv_file){.convert = convert, .fd = -1};
    if (output_open(&file->output, path, err) < 0)
        return -1;
    file->fd = convert || file->output.in_place ? file_open_scratch(err) : file->output.fd;
    return file->fd < 0 ? -1 : 0;
}

int rv_file_failed(const struct rv_file *file, struct error *err)
{
    return output_failed(
        file->fd == file->output.fd ? file->output.path : "a scratch file in $TMPDIR", err);
}

int rv_file_publish(struct rv_file *file, struct error *err)
{
    if (file->convert) {
        if (file->convert(file->fd, &file->output, err) < 0)
            return -1;
    } else if (file->fd != file->output.fd) {
        if (lseek(file->fd, 0, SEEK_SET) < 0 || file_copy(file->fd, file->output.fd) < 0)
            return output_failed(file->output.path, err);
    }
    return output_publish(&file->output, err);
}

char *rv_file_describe(const struct rv_file *file)
{
    const struct output *output = &file->output;
    struct stat status;
    if (output->in_place || fstat(output->fd, &status) < 0)
        return must_format("wrote the recording to %s",
                           strcmp(output->path, "-") == 0 ? "stdout" : output->path);
    return must_format("wrote %s (%s)", output->path, format_size((uint64_t)status.st_size).text);
}

void rv_file_close(struct rv_file *file)
{
    if (file->output.path && file->fd >= 0 && file->fd != file->output.fd)
        close(file->fd);
    output_close(&file->output);
}
