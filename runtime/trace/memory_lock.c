#include "trace/memory_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define OUR_MEMFDS " /memfd:rearview-"

/* One pass through /proc/self/maps. It allocates nothing, since that would change the map. */
struct pass {
    uintptr_t own_start, own_end;
    bool locks; /* Otherwise it only measures. */
    unsigned lock_flags;
    uint64_t program_bytes;
};

static void take_line(struct pass *pass, const char *line)
{
    char *rest;
    uintptr_t start = strtoul(line, &rest, 16), end = strtoul(rest + 1, NULL, 16);
    bool is_ours = strstr(line, OUR_MEMFDS) || (start >= pass->own_start && end <= pass->own_end);
    if (!is_ours)
        pass->program_bytes += end - start;
    /* Like mlockall(), this passes over what cannot be locked. */
    long call = is_ours ? SYS_munlock : pass->lock_flags ? SYS_mlock2 : SYS_mlock;
    if (pass->locks)
        syscall(call, start, end - start, pass->lock_flags);
}

static bool run_pass(struct pass *pass)
{
    char bytes[512], line[128];
    size_t length = 0;
    long size, fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    while ((size = syscall(SYS_read, fd, bytes, sizeof bytes)) > 0) {
        for (long i = 0; i < size; i++) {
            if (bytes[i] == '\n') {
                line[length] = '\0';
                length = 0;
                take_line(pass, line);
            } else if (length < sizeof line - 1) {
                line[length++] = bytes[i];
            }
        }
    }
    syscall(SYS_close, fd);
    return size == 0;
}

int memory_lock_all(int flags, uintptr_t own_start, uintptr_t own_end)
{
    int error = errno;
    struct rlimit limit;
    struct pass pass = {.own_start = own_start,
                        .own_end = (own_end + getpagesize() - 1) & -(uintptr_t)getpagesize()};
    if (getrlimit(RLIMIT_MEMLOCK, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY ||
        !(flags & MCL_CURRENT) || !run_pass(&pass)) {
        errno = error;
        return (int)syscall(SYS_mlockall, flags);
    }
    /* The kernel checks the flags and the privilege, and brings no page in yet. */
    if (syscall(SYS_mlockall, flags | MCL_ONFAULT) < 0 &&
        (errno != ENOMEM || pass.program_bytes > limit.rlim_cur))
        return -1;
    /* This comes first, so that what other threads map during the pass is locked too. */
    if ((flags & MCL_FUTURE) && syscall(SYS_mlockall, flags & ~MCL_CURRENT) < 0)
        return -1;
    pass.locks = true;
    pass.lock_flags = flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0;
    run_pass(&pass);
    errno = error;
    return 0;
}
