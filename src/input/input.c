#include "input/input.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/progress.h"
#include "base/text.h"
#include "input/i915.h"
#include "input/intel_pt/bundle.h"
#include "input/lines.h"
#include "input/perf_data/format.h"
#include "input/perf_data/perf_data.h"
#include "input/rv.h"
#include "store/format.h"
#include "store/spool_folder.h"

struct input_format {
    const char *magic;
    size_t magic_size;
    int (*read)(struct input *input, struct sink sink, struct error *err);
    const char *refusal; /* For a kind of file that is known, but cannot be read. */
};

#define MAGIC(text) text, sizeof(text) - 1

#ifdef HAVE_INTEL_PT
#define BUNDLE bundle_read, NULL
#else
#define BUNDLE NULL, "it may be an LLDB trace bundle, but this Rearview was built without Intel PT"
#endif

static const struct input_format formats[] = {
    {MAGIC(RV_MAGIC), rv_read, NULL},
    {MAGIC("\x89RVW"), NULL,
     "its line endings were converted on the way; copy it again as a binary file"},
    {MAGIC(PERF_DATA_MAGIC), perf_data_read, NULL},
    {MAGIC(PERF_DATA_MAGIC_SWAPPED), NULL,
     "it is a perf.data file from a big-endian machine; read it with perf report"},
    {MAGIC(PERF_DATA_MAGIC_VERSION_1), NULL,
     "it is a perf.data file in the format from before perf 3.4; read it with perf report"},
    {MAGIC(OA_FILE_MAGIC), i915_read, NULL},
    {MAGIC(OA_XE_FILE_MAGIC), NULL,
     "it has OA reports from the xe driver, and not from i915; read it with IGT's xe-perf-reader"},
    {MAGIC("{"), BUNDLE},
    {MAGIC("\xef\xbb\xbf{"), BUNDLE},
    {MAGIC("\177ELF"), NULL, "it is a program; record it with: rearview record -- PROGRAM"},
    {MAGIC("\x1f\x8b"), NULL, "it is compressed with gzip; unpack it first"},
    {MAGIC("\x28\xb5\x2f\xfd"), NULL, "it is compressed with zstd; unpack it first"},
};

static int identify(struct input *input, struct error *err)
{
    char *magic = input->magic;
    size_t size = input->magic_size = fread(magic, 1, INPUT_MAGIC_SIZE, input->file);
    if (ferror(input->file) && errno == EISDIR)
        return error_set(err,
                         "cannot read %s: %m; if perf record --threads made it, join it first "
                         "with: perf inject -i FOLDER -o - > FILE",
                         input->name);
    if (ferror(input->file))
        return error_set(err, "cannot read %s: %m", input->name);
    if (!size)
        return error_set(err, "%s is empty", input->name);
    if (size < RV_MAGIC_SIZE && memcmp(magic, RV_MAGIC, size) == 0)
        return error_set(err, "%s is cut off before its first record", input->name);
    const char *refusal = path_has_suffix(input->name, ".pftrace")
                              ? "it is a Perfetto trace; open it with rearview view"
                              : "an .rv file begins differently";
    for (const struct input_format *format = formats; format < formats + COUNT_OF(formats);
         format++) {
        if (size >= format->magic_size && memcmp(magic, format->magic, format->magic_size) == 0) {
            input->format = format;
            refusal = format->refusal;
            break;
        }
    }
    if (!input->format && path_has_suffix(input->name, ".json")) {
        static const struct input_format json = {MAGIC(""), BUNDLE};
        input->format = &json;
        refusal = json.refusal;
    }
    return refusal ? error_set(err, "%s is not a Rearview recording: %s", input->name, refusal) : 0;
}

/* Takes the descriptor. */
static struct input *open_from(int fd, const char *name, struct error *err)
{
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    if (!file) {
        error_fill(err, false, "cannot open %s: %m", name);
        return NULL;
    }
    struct input *input = must_calloc(1, sizeof *input);
    input->name = text_valid(name);
    input->file = file;
    input->catalog = catalog_new();
    if (identify(input, err) == 0)
        return input;
    input_close(input);
    return NULL;
}

struct input *input_open_fd(int fd, const char *name, struct error *err)
{
    lseek(fd, 0, SEEK_SET);
    return open_from(fcntl(fd, F_DUPFD_CLOEXEC, 3), name, err);
}

static struct input *open_file(const char *path, bool rereadable, struct error *err)
{
    bool is_stdin = strcmp(path, "-") == 0;
    const char *name = is_stdin ? "stdin" : path;
    int fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || !rereadable || lseek(fd, 0, SEEK_CUR) == 0)
        return open_from(fd, name, err);
    struct input *input = NULL;
    int copy = file_open_scratch(err);
    if (copy >= 0) {
        if (file_copy(fd, copy) == 0)
            input = input_open_fd(copy, name, err);
        else
            error_fill(err, false, "cannot copy %s to a scratch file: %m", name);
        close(copy);
    }
    close(fd);
    return input;
}

static struct input *open_spool(const char *path, struct error *err)
{
    int fd = spool_folder_join(path, err);
    struct input *input = fd < 0 ? NULL : input_open_fd(fd, path, err);
    file_close(&fd);
    return input;
}

struct input *input_open(const char *path, bool rereadable, struct error *err)
{
    /* A folder with this file is an LLDB trace bundle. */
    char *inside = must_format("%s%strace.json", path, path_has_suffix(path, "/") ? "" : "/");
    path = access(inside, F_OK) == 0 ? inside : path;
    struct input *input =
        spool_is_folder(path) ? open_spool(path, err) : open_file(path, rereadable, err);
    if (input)
        input->path = must_strdup(path);
    free(inside);
    return input;
}

void input_close(struct input *input)
{
    if (!input)
        return;
    info_free(&input->info);
    vec_free_objects(&input->warnings);
    lines_free(input->lines);
    catalog_free(input->catalog);
    fclose(input->file);
    free(input->name);
    free(input->path);
    free(input);
}

bool input_has_magic(const struct input *input, const char *magic)
{
    return input->format->magic_size == INPUT_MAGIC_SIZE &&
           memcmp(input->format->magic, magic, INPUT_MAGIC_SIZE) == 0;
}

int input_read(struct input *input, struct sink sink, struct error *err)
{
    if (quota_begin(&input->catalog->quota, err) < 0)
        return -1;
    struct stat status = {0};
    int fd = fileno(input->file);
    fstat(fd, &status);
    char *what = must_format("Reading %s", path_base(input->name));
    struct progress progress;
    progress_begin_file(&progress, what, fd, (uint64_t)status.st_size);
    int result = input->format->read(input, sink, err);
    progress_end(&progress);
    free(what);
    if (input->lines)
        lines_warn(input->lines);
    if (result < 0 && input->catalog->quota.is_exceeded) /* Stopping short looks like damage. */
        vec_free_objects(&input->warnings);
    return result;
}

int input_rewind(struct input *input, struct error *err)
{
    info_free(&input->info);
    vec_free_objects(&input->warnings);
    catalog_forget_threads(input->catalog);
    return fseek(input->file, INPUT_MAGIC_SIZE, SEEK_SET) < 0
               ? error_set(err, "cannot read %s again: %m", input->name)
               : 0;
}

int input_copy_to(struct input *input, struct cursor seen, int fd)
{
    int result = file_write_all(fd, input->magic, input->magic_size)
                     ?: file_write_all(fd, seen.at, seen.left);
    uint8_t block[65536];
    for (size_t size; result == 0 && (size = fread(block, 1, sizeof block, input->file));)
        result = file_write_all(fd, block, size);
    return ferror(input->file) ? -1 : result;
}

void input_warn(struct input *input, const char *format, ...)
{
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    vec_push(&input->warnings, text_valid(text));
}
