/* An LD_PRELOAD mock of a kernel with Ubuntu's restrictions, as they are for a user.
 * $MOCK_PARANOID is kernel.perf_event_paranoid, of which only the levels above 2 are enforced.
 * $MOCK_YAMA is kernel.yama.ptrace_scope: at 1, only descendants may be traced or read. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define REAL(function) ((typeof(&function))dlsym(RTLD_NEXT, #function))

static int setting(const char *name)
{
    return atoi(getenv(name) ?: "0");
}

static int refuse(int error)
{
    errno = error;
    return -1;
}

static pid_t parent_of(pid_t pid)
{
    char line[256];
    pid_t parent = 0;
    snprintf(line, sizeof line, "/proc/%d/status", pid);
    FILE *status = fopen(line, "re");
    while (status && fgets(line, sizeof line, status))
        sscanf(line, "PPid: %d", &parent);
    if (status)
        fclose(status);
    return parent;
}

static bool yama_forbids(pid_t pid)
{
    if (!setting("MOCK_YAMA") || pid <= 0)
        return false;
    while (pid > 0 && pid != getpid())
        pid = parent_of(pid);
    return !pid || setting("MOCK_YAMA") > 1;
}

int open64(const char *path, int flags, ...)
{
    va_list list;
    va_start(list, flags);
    mode_t mode = va_arg(list, mode_t);
    va_end(list);
    const char *text = !strcmp(path, "/proc/sys/kernel/yama/ptrace_scope") ? getenv("MOCK_YAMA")
                       : !strcmp(path, "/proc/sys/kernel/perf_event_paranoid")
                           ? getenv("MOCK_PARANOID")
                           : NULL;
    if (text) {
        int fd = memfd_create("sysctl", MFD_CLOEXEC);
        (void)!pwrite(fd, text, strlen(text), 0);
        return fd;
    }
    pid_t pid;
    const char *name = strrchr(path, '/');
    if (sscanf(path, "/proc/%d/", &pid) == 1 &&
        (!strcmp(name, "/mem") || !strcmp(name, "/syscall")) && yama_forbids(pid))
        return refuse(EACCES);
    return REAL(open64)(path, flags, mode);
}

long ptrace(enum __ptrace_request request, ...)
{
    va_list list;
    va_start(list, request);
    pid_t pid = va_arg(list, pid_t);
    void *address = va_arg(list, void *), *data = va_arg(list, void *);
    va_end(list);
    if (request == PTRACE_SEIZE && yama_forbids(pid))
        return refuse(EPERM);
    return REAL(ptrace)(request, pid, address, data);
}

ssize_t process_vm_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
                         const struct iovec *remote, unsigned long count, unsigned long flags)
{
    return yama_forbids(pid)
               ? refuse(EPERM)
               : REAL(process_vm_readv)(pid, local, local_count, remote, count, flags);
}

long syscall(long number, ...)
{
    long args[6];
    va_list list;
    va_start(list, number);
    for (int i = 0; i < 6; i++)
        args[i] = va_arg(list, long);
    va_end(list);
    /* The distributions' patch comes just after the check for unknown flags. */
    if (number == SYS_perf_event_open && !(args[4] & ~0xfL) && setting("MOCK_PARANOID") > 2)
        return refuse(EACCES);
    return REAL(syscall)(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}
