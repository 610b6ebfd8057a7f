/* The tracer's private versions of the C library's functions. They are hidden, so only its own
 * calls bind to them.
 *
 * A program may have a send() of its own that does something else. A sanitizer or a library of
 * coroutines replaces poll() and mmap() with code that is not ready before its constructor has run,
 * or in the middle of the function that a hook has interrupted. */
#undef _FORTIFY_SOURCE

#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,bugprone-macro-parentheses) */

#define SYSTEM_CALL(type, name, parameters, ...) \
    type name parameters                         \
    {                                            \
        return (type)syscall(__VA_ARGS__);       \
    }

/* clang-format off */
SYSTEM_CALL(int, close, (int fd), SYS_close, fd)
SYSTEM_CALL(int, fstat, (int fd, struct stat *status), SYS_fstat, fd, status)
SYSTEM_CALL(int, ftruncate, (int fd, off_t size), SYS_ftruncate, fd, size)
SYSTEM_CALL(int, memfd_create, (const char *name, unsigned flags), SYS_memfd_create, name, flags)
SYSTEM_CALL(ssize_t, pread, (int fd, void *bytes, size_t size, off_t offset),
            SYS_pread64, fd, bytes, size, offset)
SYSTEM_CALL(ssize_t, pwrite, (int fd, const void *bytes, size_t size, off_t offset),
            SYS_pwrite64, fd, bytes, size, offset)

SYSTEM_CALL(uid_t, geteuid, (void), SYS_geteuid)
SYSTEM_CALL(pid_t, getpid, (void), SYS_getpid)
SYSTEM_CALL(pid_t, gettid, (void), SYS_gettid)
SYSTEM_CALL(int, getrlimit, (__rlimit_resource_t resource, struct rlimit *limit),
            SYS_prlimit64, 0, resource, NULL, limit)

SYSTEM_CALL(void *, mmap, (void *start, size_t size, int access, int flags, int fd, off_t offset),
            SYS_mmap, start, size, (long)access, (long)flags, (long)fd, offset)
SYSTEM_CALL(void *, mremap, (void *start, size_t size, size_t new_size, int flags, ...),
            SYS_mremap, start, size, new_size, (long)flags, NULL)
SYSTEM_CALL(int, munmap, (void *start, size_t size), SYS_munmap, start, size)
SYSTEM_CALL(int, mprotect, (void *start, size_t size, int access),
            SYS_mprotect, start, size, (long)access)
SYSTEM_CALL(int, madvise, (void *start, size_t size, int advice), SYS_madvise, start, size, advice)

SYSTEM_CALL(int, socket, (int family, int type, int protocol), SYS_socket, family, type, protocol)
SYSTEM_CALL(int, getsockopt, (int fd, int level, int name, void *value, socklen_t *size),
            SYS_getsockopt, fd, level, name, value, size)
SYSTEM_CALL(ssize_t, send, (int fd, const void *bytes, size_t size, int flags),
            SYS_sendto, fd, bytes, size, flags, NULL, 0)
SYSTEM_CALL(ssize_t, sendmsg, (int fd, const struct msghdr *message, int flags),
            SYS_sendmsg, fd, message, flags)
SYSTEM_CALL(ssize_t, recvmsg, (int fd, struct msghdr *message, int flags),
            SYS_recvmsg, fd, message, flags)
SYSTEM_CALL(int, connect, (int fd, __CONST_SOCKADDR_ARG address, socklen_t size),
            SYS_connect, fd, address.__sockaddr__, size)
/* clang-format on */

int fcntl(int fd, int command, ...)
{
    va_list arguments;
    va_start(arguments, command);
    long argument = va_arg(arguments, int);
    va_end(arguments);
    return (int)syscall(SYS_fcntl, fd, command, argument);
}

int poll(struct pollfd *fds, nfds_t count, int ms)
{
    struct timespec time = {ms / 1000, ms % 1000 * 1000000L};
    return (int)syscall(SYS_ppoll, fds, count, ms < 0 ? NULL : &time, NULL, 0L);
}

/* The C library has two signals of its own. This has the first, which cancels a thread. It leaves
 * out the second, for which setuid() waits. */
int sigfillset(sigset_t *set)
{
    *set = (sigset_t){{~(1UL << __SIGRTMIN)}};
    return 0;
}

/* The C library's would unblock those two when a mask is put back. The thread behind SIGEV_THREAD
 * keeps one of them blocked, and the process dies of it otherwise. */
int pthread_sigmask(int how, const sigset_t *set, sigset_t *old)
{
    return (int)syscall(SYS_rt_sigprocmask, how, set, old, (size_t)_NSIG / 8);
}

/* Nothing here is a cancellation point, and callers block the signal for the other kind. */
int pthread_setcancelstate(int state, int *old)
{
    if (old)
        *old = state;
    return 0;
}

enum { UNLOCKED, LOCKED, AWAITED };

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    atomic_int *state = (atomic_int *)mutex;
    if (!atomic_compare_exchange_strong(state, &(int){UNLOCKED}, LOCKED))
        while (atomic_exchange(state, AWAITED) != UNLOCKED)
            syscall(SYS_futex, state, FUTEX_WAIT_PRIVATE, AWAITED, NULL);
    return 0;
}

int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    if (atomic_exchange((atomic_int *)mutex, UNLOCKED) == AWAITED)
        syscall(SYS_futex, mutex, FUTEX_WAKE_PRIVATE, 1);
    return 0;
}

/* These read through volatile pointers, or the compiler would turn each into a call to itself. */

void *memcpy(void *to, const void *from, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((char *)to)[i] = ((const volatile char *)from)[i];
    return to;
}

void *memset(void *to, int byte, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((volatile char *)to)[i] = (char)byte;
    return to;
}

int memcmp(const void *a, const void *b, size_t size)
{
    const volatile unsigned char *left = a, *right = b;
    for (size_t i = 0; i < size; i++)
        if (left[i] != right[i])
            return left[i] - right[i];
    return 0;
}

size_t strnlen(const char *text, size_t limit)
{
    size_t size = 0;
    while (size < limit && ((const volatile char *)text)[size])
        size++;
    return size;
}

size_t strlen(const char *text)
{
    size_t size = 0;
    while (((const volatile char *)text)[size])
        size++;
    return size;
}

char *stpcpy(char *to, const char *from)
{
    while ((*to = *(const volatile char *)from++))
        to++;
    return to;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name,bugprone-macro-parentheses) */
