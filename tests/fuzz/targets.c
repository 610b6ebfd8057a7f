#include "targets.h"

#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>
#include <wchar.h>

#include "base/file.h"
#include "base/text.h"

/* Those that share a function differ in their seeds. */
static const struct {
    const char *name;
    fuzz_function *run;
} targets[] = {
    {"rv", fuzz_recording},         {"rv-chunks", fuzz_unsealed},
    {"rv-slices", fuzz_unsealed},   {"rv-calls", fuzz_unsealed},
    {"rv-i915", fuzz_unsealed},     {"perf-data", fuzz_recording},
    {"i915", fuzz_recording},       {"i915-fifo", fuzz_fifo},
    {"metrics", fuzz_metrics},      {"equations", fuzz_equations},
    {"control", fuzz_control},      {"rings", fuzz_rings},
    {"perf-map", fuzz_perf_map},    {"jitdump", fuzz_jitdump},
    {"channel", fuzz_channel},      {"timer-samples", fuzz_timer_samples},
    {"pclntab", fuzz_pclntab},      {"goroutines", fuzz_goroutines},
    {"points", fuzz_points},        {"python", fuzz_python},
    {"hotspot", fuzz_hotspot},      {"v8", fuzz_v8},
    {"kallsyms", fuzz_kallsyms},
#ifdef HAVE_INTEL_PT
    {"rv-intel-pt", fuzz_unsealed}, {"perf-data-pt", fuzz_recording},
    {"bundle", fuzz_bundle},        {"gdb-remote", fuzz_gdb_remote},
#endif
};

static char *folder;

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

fuzz_function *fuzz_choose(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        if (strcmp(targets[i].name, name) != 0)
            continue;
        text_init();
        signal(SIGPIPE, SIG_IGN);
        folder = must_format("%s/fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
        require(mkdtemp(folder));
        atexit(remove_folder);
        return targets[i].run;
    }
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        puts(targets[i].name);
    exit(*name ? 2 : 0);
}

struct cursor take_part(struct cursor *input)
{
    size_t size = strlen(PART_SEPARATOR);
    const uint8_t *end = input->left ? memmem(input->at, input->left, PART_SEPARATOR, size) : NULL;
    struct cursor part = cursor_take(input, end ? (size_t)(end - input->at) : input->left);
    cursor_take(input, end ? size : 0);
    return part;
}

const char *scratch_path(const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

const char *scratch_file(const char *name, struct cursor bytes)
{
    const char *path = scratch_path(name);
    unlink(path); /* Some file systems write a truncated file out at once. */
    FILE *file = fopen(path, "w");
    require(file && file_write_all(fileno(file), bytes.at, bytes.left) == 0);
    fclose(file);
    return path;
}

int memory_file(struct cursor bytes)
{
    static int fd = -1;
    if (fd >= 0)
        close(fd);
    fd = memfd_create("input", MFD_CLOEXEC);
    require(file_write_all(fd, bytes.at, bytes.left) == 0);
    return fd;
}

FILE *binary_sink(void)
{
    return fopen("/dev/null", "w");
}

__attribute__((no_sanitize("address", "undefined"))) static ssize_t
check_text(void *state, const char *bytes, size_t size)
{
    for (const char *at = bytes; at < bytes + size; at++) {
        require((unsigned char)*at >= ' ' || *at == '\n' || *at == '\t');
        if ((unsigned char)*at >= 0x80 || !mbsinit(state))
            require(mbrtowc(NULL, at, 1, state) != (size_t)-1);
    }
    return (ssize_t)size;
}

FILE *text_sink(void)
{
    static mbstate_t state;
    return fopencookie(&state, "w", (cookie_io_functions_t){.write = check_text});
}
