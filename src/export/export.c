#include "export/export.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/output.h"

static const struct export_format formats[] = {
    {"perfetto", {".pftrace", ".perfetto-trace", ".perfetto"}, true, export_perfetto},
    {"jsonl", {".jsonl", ".ndjson"}, false, export_jsonl},
    {"folded", {".folded", ".collapsed"}, false, export_folded},
};

const struct export_format *export_format_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (strcasecmp(formats[i].name, name) == 0)
            return &formats[i];
    return NULL;
}

const struct export_format *export_format_for_path(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        for (const char *const *suffix = formats[i].suffixes; *suffix; suffix++)
            if (path_has_suffix(path, *suffix))
                return &formats[i];
    return NULL;
}

int export_to_fd(const struct export_format *format, struct input *input, struct range range,
                 int fd, const char *path, struct error *err)
{
    FILE *out = fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 3), "w");
    if (!out)
        return output_failed(path, err);
    char buffer[65536];
    setvbuf(out, buffer, _IOFBF, sizeof buffer);
    int result = format->write(input, range, out, err);
    bool failed = ferror(out);
    if ((fclose(out) != 0 || failed) && result == 0)
        result = output_failed(path, err);
    return result;
}
