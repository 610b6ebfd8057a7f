/* The calls by which a program restricts itself in ways that the tracer must not trip over: locking
 * its memory, and giving up the CPU's counter. */
#include <linux/seccomp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "calls/next.h"
#include "calls/writer.h"
#include "trace/counter_access.h"
#include "trace/memory_lock.h"

/* The linker's names for this library's first and last address. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char _end[] __attribute__((visibility("hidden")));

/* Another library's mlockall(), or NULL. A sanitizer's does nothing, since its shadow memory takes
 * terabytes. */
static typeof(mlockall) *other_mlockall(void)
{
    Dl_info info;
    typeof(mlockall) *next = NEXT(mlockall);
    bool is_plain = !dladdr((void *)next, &info) || strstr(info.dli_fname, "/libc.so") ||
                    strstr(info.dli_fname, "/librearview.so");
    return is_plain ? NULL : next;
}

EXPORTED int mlockall(int flags)
{
    writer_pause();
    typeof(mlockall) *other = other_mlockall();
    int result =
        other ? other(flags) : memory_lock_all(flags, (uintptr_t)__ehdr_start, (uintptr_t)_end);
    writer_resume();
    return result;
}

static typeof(prctl) *next_prctl(void)
{
    return NEXT(prctl);
}

/* The first call may come where dlsym() is not safe, as between fork and exec. */
__attribute__((constructor)) static void find_prctl(void)
{
    writer_pause();
    next_prctl();
    writer_resume();
}

EXPORTED int prctl(int option, ...)
{
    unsigned long words[4];
    va_list arguments;
    va_start(arguments, option);
    for (int i = 0; i < 4; i++)
        words[i] = va_arg(arguments, unsigned long);
    va_end(arguments);
    if (counter_access_before(option, words[0]))
        writer_end_ring();
    int result = next_prctl()(option, words[0], words[1], words[2], words[3]);
    counter_access_after(option, words[0], result < 0);
    return result;
}

#ifdef __x86_64__

/* syscall() is in hooks.S. It jumps to the first, or if that is not known yet or the system call is
 * prctl or seccomp, to the second. */
typeof(syscall) *next_syscall;
long restricting_syscall(long number, long a, long b, long c, long d, long e, long f);

long restricting_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    next_syscall = NEXT(syscall);
    bool is_strict = number == SYS_seccomp && (unsigned)a == SECCOMP_SET_MODE_STRICT;
    int option = is_strict ? PR_SET_SECCOMP : number == SYS_prctl ? (int)a : 0;
    unsigned long value = is_strict ? SECCOMP_MODE_STRICT : (unsigned long)b;
    if (counter_access_before(option, value))
        writer_end_ring();
    long result = next_syscall(number, a, b, c, d, e, f);
    counter_access_after(option, value, result < 0);
    return result;
}

#endif
