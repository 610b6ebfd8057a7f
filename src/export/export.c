#include "export/export.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/output.h"
#include "base/progress.h"

#ifndef HAVE_INTEL_PT
int export_lldb(struct input *input, const char *path, struct error *err)
{
    (void)input;
    return error_set(err, "cannot write %s: this Rearview was built without Intel PT", path);
}
#endif

#define PAGE_HOLDS                                                                              \
    "the names of the host, its kernel, processes, threads, functions, zones and markers; the " \
    "paths of programs and sources; the files and addresses that threads waited on; and what "  \
    "labels, process titles, --on-call and tracepoints kept. It leaves out the command's "      \
    "arguments"

static const struct export_format formats[] = {
    {"html",
     {".html", ".htm"},
     false,
     .write_inputs = export_html,
     .rereads = true,
     .holds = PAGE_HOLDS},
    {"perfetto",
     {".pftrace", ".perfetto-trace", ".perfetto"},
     true,
     .write = export_perfetto,
     .rereads = true},
    {"jsonl", {".jsonl", ".ndjson"}, false, .write = export_jsonl},
    {"folded", {".folded", ".collapsed"}, false, .write_merged = export_folded},
    {"pprof", {".pprof", ".pb.gz"}, true, .write_merged = export_pprof},
    {"svg", {".svg"}, false, .write_merged = export_svg, .compares = true},
    {"lldb", {NULL}, true, .write_folder = export_lldb},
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

int export_write(const struct export_format *format, struct input *input, struct range range,
                 FILE *out, struct error *err)
{
    if (format->write)
        return format->write(input, range, out, err);
    struct merged *merged = merged_new((struct merge_options){.with_rest = format->compares});
    int result = merged_add(merged, input, range, err);
    if (result == 0)
        format->write_merged(merged, out);
    merged_free(merged);
    return result;
}

struct stream {
    FILE *out;
    struct progress progress;
    char buffer[65536];
};

static bool stream_open(struct stream *stream, int fd)
{
    stream->out = fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 3), "w");
    if (!stream->out)
        return false;
    setvbuf(stream->out, stream->buffer, _IOFBF, sizeof stream->buffer);
    /* What goes into a pipe may come out on the terminal, where a bar would be in its way. */
    stream->progress = (struct progress){0};
    if (lseek(fd, 0, SEEK_CUR) >= 0)
        progress_begin_file(&stream->progress, "Writing", fd, 0);
    return true;
}

static int stream_close(struct stream *stream, int result, const char *path, struct error *err)
{
    bool failed = ferror(stream->out);
    if ((fclose(stream->out) != 0 || failed) && result == 0)
        result = output_failed(path, err);
    if (stream->progress.what)
        progress_end(&stream->progress);
    return result;
}

int export_merged_to_fd(const struct export_format *format, const struct merged *merged, int fd,
                        const char *path, struct error *err)
{
    struct stream stream;
    if (!stream_open(&stream, fd))
        return output_failed(path, err);
    format->write_merged(merged, stream.out);
    return stream_close(&stream, 0, path, err);
}

int export_to_fd(const struct export_format *format, struct input *input, struct range range,
                 int fd, const char *path, struct error *err)
{
    struct stream stream;
    if (!stream_open(&stream, fd))
        return output_failed(path, err);
    return stream_close(&stream, export_write(format, input, range, stream.out, err), path, err);
}

int export_inputs_to_fd(const struct export_format *format, const struct export_inputs *inputs,
                        int fd, const char *path, struct error *err)
{
    struct stream stream;
    if (!stream_open(&stream, fd))
        return output_failed(path, err);
    return stream_close(&stream, format->write_inputs(inputs, stream.out, err), path, err);
}
