#include "source/waits/objects/syscalls.h"

#include <sys/syscall.h>

#include "base/alloc.h"

/* The same on every architecture, and missing from older headers. */
#ifndef SYS_futex_waitv
#define SYS_futex_waitv 449
#endif
#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif

#define CALL(call, ...) [SYS_##call] = {.name = #call, .role = __VA_ARGS__}

/* clang-format off */
static const struct syscall_type types[] = {
    CALL(futex, ROLE_FUTEX, TIMEOUT_TIMESPEC, 3), CALL(read, ROLE_READ), CALL(readv, ROLE_READ),
    CALL(pread64, ROLE_READ), CALL(preadv, ROLE_READ), CALL(preadv2, ROLE_READ),
    CALL(recvfrom, ROLE_READ), CALL(recvmsg, ROLE_READ), CALL(recvmmsg, ROLE_READ),
    CALL(accept, ROLE_READ), CALL(accept4, ROLE_READ), CALL(getdents64, ROLE_READ),
    CALL(readahead, ROLE_READ), CALL(fadvise64, ROLE_READ), CALL(fstat, ROLE_READ),
    CALL(splice, ROLE_READ), CALL(tee, ROLE_READ), CALL(copy_file_range, ROLE_READ),
    CALL(write, ROLE_WRITE), CALL(writev, ROLE_WRITE), CALL(pwrite64, ROLE_WRITE),
    CALL(pwritev, ROLE_WRITE), CALL(pwritev2, ROLE_WRITE), CALL(sendto, ROLE_WRITE),
    CALL(sendmsg, ROLE_WRITE), CALL(sendmmsg, ROLE_WRITE), CALL(sendfile, ROLE_WRITE),
    CALL(vmsplice, ROLE_WRITE), CALL(connect, ROLE_WRITE), CALL(fsync, ROLE_WRITE),
    CALL(fdatasync, ROLE_WRITE), CALL(sync_file_range, ROLE_WRITE), CALL(syncfs, ROLE_WRITE),
    CALL(ftruncate, ROLE_WRITE), CALL(fallocate, ROLE_WRITE), CALL(ioctl, ROLE_IOCTL),
    CALL(flock, ROLE_FLOCK), CALL(fcntl, ROLE_FCNTL),
    CALL(ppoll, ROLE_POLL, TIMEOUT_TIMESPEC, 2),
    CALL(pselect6, ROLE_SELECT, TIMEOUT_TIMESPEC, 4),
    CALL(epoll_pwait, ROLE_EPOLL, TIMEOUT_MS, 3),
    CALL(epoll_pwait2, ROLE_EPOLL, TIMEOUT_TIMESPEC, 3), CALL(msync, ROLE_MAPPED),
    CALL(openat, ROLE_FILES), CALL(openat2, ROLE_FILES), CALL(newfstatat, ROLE_FILES),
    CALL(statx, ROLE_FILES), CALL(statfs, ROLE_FILES), CALL(faccessat, ROLE_FILES),
    CALL(faccessat2, ROLE_FILES), CALL(readlinkat, ROLE_FILES), CALL(unlinkat, ROLE_FILES),
    CALL(renameat, ROLE_FILES), CALL(renameat2, ROLE_FILES), CALL(mkdirat, ROLE_FILES),
    CALL(linkat, ROLE_FILES), CALL(symlinkat, ROLE_FILES), CALL(truncate, ROLE_FILES),
    CALL(sync, ROLE_FILES), CALL(io_submit, ROLE_FILES),
    CALL(io_getevents, ROLE_FILES, TIMEOUT_TIMESPEC, 4),
    CALL(nanosleep, ROLE_SLEEP, TIMEOUT_TIMESPEC, 0),
    CALL(clock_nanosleep, ROLE_CLOCK_SLEEP, TIMEOUT_TIMESPEC, 2),
    CALL(rt_sigsuspend, ROLE_SIGNAL), CALL(rt_sigtimedwait, ROLE_SIGNAL, TIMEOUT_TIMESPEC, 2),
    CALL(wait4, ROLE_WAIT_PID), CALL(waitid, ROLE_WAIT_ID), CALL(clone, ROLE_SPAWN),
    CALL(clone3, ROLE_SPAWN), CALL(mmap, ROLE_MEMORY), CALL(munmap, ROLE_MEMORY),
    CALL(mremap, ROLE_MEMORY), CALL(mprotect, ROLE_MEMORY), CALL(madvise, ROLE_MEMORY),
    CALL(brk, ROLE_MEMORY), CALL(mlock, ROLE_MEMORY), CALL(mlockall, ROLE_MEMORY),
    CALL(semtimedop, ROLE_OTHER, TIMEOUT_TIMESPEC, 3), CALL(semop, ROLE_OTHER),
    CALL(msgrcv, ROLE_OTHER), CALL(msgsnd, ROLE_OTHER), CALL(mq_timedreceive, ROLE_OTHER),
    CALL(mq_timedsend, ROLE_OTHER), CALL(io_uring_enter, ROLE_OTHER), CALL(futex_waitv, ROLE_OTHER),
    CALL(restart_syscall, ROLE_OTHER), CALL(close, ROLE_OTHER), CALL(execve, ROLE_OTHER),
    CALL(exit, ROLE_OTHER), CALL(exit_group, ROLE_OTHER), CALL(kill, ROLE_OTHER),
    CALL(tgkill, ROLE_OTHER), CALL(sched_yield, ROLE_OTHER), CALL(sched_setaffinity, ROLE_OTHER),
    CALL(membarrier, ROLE_OTHER), CALL(getrandom, ROLE_OTHER), CALL(epoll_ctl, ROLE_OTHER),
#ifdef __x86_64__
    CALL(poll, ROLE_POLL, TIMEOUT_MS, 2), CALL(select, ROLE_SELECT, TIMEOUT_TIMEVAL, 4),
    CALL(epoll_wait, ROLE_EPOLL, TIMEOUT_MS, 3), CALL(open, ROLE_FILES), CALL(creat, ROLE_FILES),
    CALL(stat, ROLE_FILES), CALL(lstat, ROLE_FILES), CALL(access, ROLE_FILES),
    CALL(readlink, ROLE_FILES), CALL(unlink, ROLE_FILES), CALL(rename, ROLE_FILES),
    CALL(mkdir, ROLE_FILES), CALL(rmdir, ROLE_FILES), CALL(link, ROLE_FILES),
    CALL(symlink, ROLE_FILES), CALL(pause, ROLE_SIGNAL), CALL(vfork, ROLE_SPAWN),
    CALL(fork, ROLE_OTHER),
#endif
};
/* clang-format on */

const struct syscall_type *syscall_type(long number)
{
    static const struct syscall_type unknown;
    return number >= 0 && (size_t)number < COUNT_OF(types) ? &types[number] : &unknown;
}
