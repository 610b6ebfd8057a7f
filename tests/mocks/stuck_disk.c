/* Plays a disk that does not answer: the call that $STUCK names, fsync or fdatasync, makes `stuck`
 * a link to its file, and returns only when that link has been removed. It does so once, and
 * not for a folder. */
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static void stick(const char *call, int fd)
{
    static bool has_stuck;
    struct stat status;
    if (has_stuck || strcmp(call, getenv("STUCK")) != 0 || fstat(fd, &status) < 0 ||
        S_ISDIR(status.st_mode))
        return;
    has_stuck = true;
    char link[64], path[PATH_MAX];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (!realpath(link, path) || symlink(path, "stuck") < 0)
        abort();
    while (lstat("stuck", &status) == 0)
        usleep(1000);
}

int fsync(int fd)
{
    stick("fsync", fd);
    return (int)syscall(SYS_fsync, fd);
}

int fdatasync(int fd)
{
    stick("fdatasync", fd);
    return (int)syscall(SYS_fdatasync, fd);
}
