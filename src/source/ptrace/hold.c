#include "source/ptrace/hold.h"

#include <errno.h>
#include <pthread.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "base/procfs.h"
#include "event/clock.h"

#ifdef __x86_64__

/* The kernel's own code for "start the call again, unless a signal handler runs first". */
#define ERESTARTNOHAND 514
#define USER_64_BIT_CS 0x33

#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif

/* The calls that any stop fails with EINTR, having done nothing; those on sockets only if a timeout
 * is set. The kernel restarts the others by itself. See signal(7). */
static bool fails_when_stopped(uint64_t number)
{
    static const uint16_t calls[] = {
        SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_rt_sigtimedwait,
        SYS_semop,      SYS_semtimedop,  SYS_io_getevents, SYS_io_uring_enter,
        SYS_read,       SYS_readv,       SYS_preadv2,      SYS_recvfrom,
        SYS_recvmsg,    SYS_recvmmsg,    SYS_accept,       SYS_accept4,
        SYS_connect,    SYS_write,       SYS_writev,       SYS_pwritev2,
        SYS_sendto,     SYS_sendmsg,     SYS_sendmmsg,     SYS_sendfile,
        SYS_splice,
    };
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (number == calls[i])
            return true;
    return false;
}

static bool repair_and_copy(struct hold *hold, pid_t tid)
{
    struct user_regs_struct user;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &user) < 0 || user.cs != USER_64_BIT_CS)
        return false;
    /* A call's timeout starts afresh, but the thread was running a moment ago, so little is lost.
     */
    if ((int64_t)user.rax == -EINTR && fails_when_stopped(user.orig_rax))
        ptrace(PTRACE_POKEUSER, tid, (void *)offsetof(struct user, regs.rax),
               (void *)(intptr_t)-ERESTARTNOHAND);

    const uint64_t in_dwarf_order[] = {user.rax, user.rdx, user.rcx, user.rbx, user.rsi, user.rdi,
                                       user.rbp, user.rsp, user.r8,  user.r9,  user.r10, user.r11,
                                       user.r12, user.r13, user.r14, user.r15, user.rip};
    hold->regs = (struct regs){0};
    for (unsigned reg = 0; reg < COUNT_OF(in_dwarf_order); reg++)
        regs_set(&hold->regs, reg, in_dwarf_order[reg]);
    ssize_t size = procfs_read_memory(tid, user.rsp, hold->stack.items, hold->stack_size);
    hold->stack.count = (size_t)MAX(size, 0);
    return true;
}

#else

static bool repair_and_copy(struct hold *hold, pid_t tid)
{
    (void)hold;
    (void)tid;
    return false;
}

#endif

/* Any id, because exec gives a thread its process's. The news is left uncollected: a signal that
 * the thread stopped for is then delivered even if we are killed, and an exit status is not ours.
 */
static bool await_stop(siginfo_t *info)
{
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
    long result =
        TEMP_FAILURE_RETRY(waitid(P_ALL, 0, info, WEXITED | WNOWAIT | __WALL | __WNOTHREAD));
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    return result == 0 && info->si_code == CLD_TRAPPED;
}

bool hold_and_copy(struct hold *hold)
{
    hold->error = 0;
    hold->has_stopped = hold->has_sample = false;
    vec_reserve(&hold->stack, hold->stack_size);
    /* A thread that has gone to sleep meanwhile is left in peace. */
    struct procfs_task seen;
    if (!procfs_task(hold->pid, hold->tid, &seen) || seen.state != 'R')
        return true;
    if (ptrace(PTRACE_SEIZE, hold->tid, NULL, (void *)(PTRACE_O_TRACEEXIT | PTRACE_O_TRACEEXEC))) {
        hold->error = errno;
        return true;
    }
    ptrace(PTRACE_INTERRUPT, hold->tid, NULL, NULL);
    siginfo_t info = {0};
    if (!await_stop(&info))
        return false;
    hold->has_stopped = true;
    hold->time_ns = clock_now_ns(hold->clock);
    int event = info.si_status >> 8;
    if (!event || event == PTRACE_EVENT_STOP)
        hold->has_sample = repair_and_copy(hold, info.si_pid);
    /* With no event, it stopped on the way to take a signal. A group stop goes on by itself. */
    return ptrace(PTRACE_DETACH, info.si_pid, NULL,
                  (void *)(intptr_t)(event ? 0 : info.si_status)) == 0;
}
