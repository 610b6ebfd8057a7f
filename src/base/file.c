#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"

void file_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

int file_keep_if(int fd, bool is_wanted)
{
    if (!is_wanted)
        file_close(&fd);
    return fd;
}

void file_raise_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

bool file_has_room(size_t count)
{
    int fd = count ? open("/", O_PATH | O_CLOEXEC) : -1;
    bool has_room = !count || (fd >= 0 && file_has_room(count - 1));
    file_close(&fd);
    return has_room;
}

int file_write_all(int fd, const void *bytes, size_t size)
{
    for (const char *at = bytes; size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, at, size));
        if (written < 0)
            return -1;
        at += written;
        size -= (size_t)written;
    }
    return 0;
}

int file_copy(int from, int to)
{
    char block[65536];
    ssize_t size;
    while ((size = TEMP_FAILURE_RETRY(read(from, block, sizeof block))) > 0)
        if (file_write_all(to, block, (size_t)size) < 0)
            return -1;
    return (int)size;
}

ssize_t file_read_text(char *text, size_t capacity, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list args;
    va_start(args, path_format);
    vsnprintf(path, sizeof path, path_format, args);
    va_end(args);
    text[0] = '\0';
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    ssize_t size = read(fd, text, capacity - 1);
    close(fd);
    if (size >= 0)
        text[size] = '\0';
    return size;
}

long file_read_number(const char *path, long fallback)
{
    char text[32];
    return file_read_text(text, sizeof text, "%s", path) > 0 ? strtol(text, NULL, 10) : fallback;
}

int file_reopen_regular(int fd, int flags)
{
    struct stat status;
    char link[40];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    errno = EINVAL;
    bool is_regular = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    return is_regular ? open(link, flags | O_CLOEXEC | O_NONBLOCK) : -1;
}

int file_open_regular(const char *path)
{
    int handle = open(path, O_PATH | O_CLOEXEC);
    int fd = handle < 0 ? -1 : file_reopen_regular(handle, O_RDONLY);
    file_close(&handle);
    return fd;
}

int file_open_scratch(struct error *err)
{
    const char *folder = getenv("TMPDIR");
    if (!folder || !*folder)
        folder = "/tmp";
    char *path = must_format("%s/rearview-XXXXXX", folder);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    else
        error_fill(err, false,
                   "cannot make a scratch file in %s: %m; set TMPDIR to a folder with room",
                   folder);
    free(path);
    return fd;
}

bool path_has_suffix(const char *path, const char *suffix)
{
    size_t size = strlen(path), suffix_size = strlen(suffix);
    return size >= suffix_size && strcasecmp(path + size - suffix_size, suffix) == 0;
}

const char *path_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
