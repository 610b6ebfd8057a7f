/* Watches for the calls after which a signal or a system call of ours could harm the program, and
 * stops sampling, or makes it safe, before they are made. */
#include <errno.h>
#include <linux/capability.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "timer/timer.h"

#ifndef PR_SET_SYSCALL_USER_DISPATCH
#define PR_SET_SYSCALL_USER_DISPATCH 59
#endif

#define LARGEST_ERRNO 4095

/* For a function that may be called where dlsym() is not safe, as in a signal handler. */
#define FIND_AT_START(name)                                    \
    static __typeof__(name) *_Atomic next_##name;              \
    __attribute__((constructor)) static void find_##name(void) \
    {                                                          \
        next_##name = NEXT(name);                              \
    }

/* mlockall() counts all of the address space against the limit, and so ours too. */
static __attribute__((noinline)) void before_locking(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    if (!timer_status.ring || timer_status.process_obstacle)
        return;
    RAW(SYS_capget, &header, sets, 0, 0);
    if (!(sets->effective & CAP_TO_MASK(CAP_IPC_LOCK)) && is_limited(RLIMIT_MEMLOCK))
        threads_make_room();
}

static void before(long number, long first, long second)
{
    int option = (int)first;
    if (number == SYS_seccomp ||
        (number == SYS_prctl && (option == PR_SET_SECCOMP || option == PR_SET_TSC ||
                                 option == PR_SET_SYSCALL_USER_DISPATCH)))
        threads_stop(TIMER_SANDBOX);
    else if (number == SYS_rt_sigaction && option == TIMER_SIGNAL && second)
        threads_stop(TIMER_SIGNAL_TAKEN);
    else if (number == SYS_rt_sigaction && second)
        handler_expect(option, true);
    else if (number == SYS_sigaltstack)
        threads_change_signal_stack((const stack_t *)first);
    else if (number == SYS_ptrace && option == PTRACE_TRACEME)
        threads_stop(TIMER_TRACED);
    else if (number == SYS_mlockall)
        before_locking();
}

static long with_errno(long result)
{
    if ((unsigned long)result < (unsigned long)-LARGEST_ERRNO)
        return result;
    errno = (int)-result;
    return -1;
}

/* io_uring does the kernel's deferred work inside its wait, so there the timer's signal can be
 * raised early, and end the wait with EINTR. */
static __attribute__((noinline)) long enter_io_uring(long a, long b, long c, long d, long e, long f)
{
    const uint64_t ours = SIGNAL_BIT(TIMER_SIGNAL);
    uint64_t mask;
    RAW(SYS_rt_sigprocmask, SIG_BLOCK, &ours, &mask, sizeof ours);
    long result = raw_syscall(SYS_io_uring_enter, a, b, c, d, e, f);
    RAW(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof ours);
    return with_errno(result);
}

/* The C library's function, which takes its arguments as any other does. */
static long (*_Atomic next_syscall)(long number, long a, long b, long c, long d, long e, long f);

FIND_AT_START(ptrace)

/* <unistd.h> declares it with "...", which would rule out the tail call. */
EXPORTED long wrap_syscall(long number, long a, long b, long c, long d, long e,
                           long f) __asm__("syscall");

long wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    before(number, a, b);
    if (number == SYS_io_uring_enter && c && timer_status.ring && !timer_status.process_obstacle)
        return enter_io_uring(a, b, c, d, e, f);
    /* It is found by the constructor, since dlsym() can call an allocator that calls this. */
    if (!next_syscall)
        return with_errno(raw_syscall(number, a, b, c, d, e, f));
    return next_syscall(number, a, b, c, d, e, f);
}

__attribute__((constructor)) static void find_syscall(void)
{
    next_syscall = (__typeof__(wrap_syscall) *)dlsym(RTLD_NEXT, "syscall");
}

EXPORTED int prctl(int option, ...)
{
    va_list list;
    long arguments[4];
    va_start(list, option);
    for (int i = 0; i < 4; i++)
        arguments[i] = va_arg(list, long);
    va_end(list);
    return (int)wrap_syscall(SYS_prctl, option, arguments[0], arguments[1], arguments[2],
                             arguments[3], 0);
}

EXPORTED int sigaltstack(const stack_t *stack, stack_t *previous)
{
    return (int)wrap_syscall(SYS_sigaltstack, (long)stack, (long)previous, 0, 0, 0, 0);
}

static void before_setting(int number, sighandler_t handler)
{
    handler_expect(number, handler != SIG_DFL && handler != SIG_IGN);
}

FIND_AT_START(sigaction)

EXPORTED int sigaction(int number, const struct sigaction *action, struct sigaction *previous)
{
    if (action)
        before_setting(number, action->sa_handler);
    return (next_sigaction ?: NEXT(sigaction))(number, action, previous);
}

#define WRAP_SIGNAL(name)                                        \
    FIND_AT_START(name)                                          \
    EXPORTED sighandler_t name(int number, sighandler_t handler) \
    {                                                            \
        before_setting(number, handler);                         \
        return (next_##name ?: NEXT(name))(number, handler);     \
    }

/* <signal.h> does not declare bsd_signal(), and warns of sigset(). Programs still call both. */
sighandler_t bsd_signal(int number, sighandler_t handler);
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

WRAP_SIGNAL(signal)
WRAP_SIGNAL(ssignal)
WRAP_SIGNAL(bsd_signal)
WRAP_SIGNAL(sigset)
WRAP_SIGNAL(sysv_signal)
WRAP_SIGNAL(__sysv_signal) /* Strict ISO C's signal(). */

EXPORTED int mlockall(int flags)
{
    return (int)wrap_syscall(SYS_mlockall, flags, 0, 0, 0, 0, 0);
}

EXPORTED long wrap_ptrace(long request, long pid, long address, long data) __asm__("ptrace");

long wrap_ptrace(long request, long pid, long address, long data)
{
    before(SYS_ptrace, request, pid);
    return (next_ptrace ?: NEXT(ptrace))((enum __ptrace_request)request, (pid_t)pid, address, data);
}
