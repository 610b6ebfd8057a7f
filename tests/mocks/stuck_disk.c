/* Plays a disk that does not answer: fdatasync() makes the file `stuck`, and returns only when that
 * has been removed. It does so once. */
#include <fcntl.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

int fdatasync(int fd)
{
    static bool has_stuck;
    if (!has_stuck)
        close(creat("stuck", 0600));
    has_stuck = true;
    while (access("stuck", F_OK) == 0)
        usleep(1000);
    return (int)syscall(SYS_fdatasync, fd);
}
