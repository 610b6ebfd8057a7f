#include "source/ptrace/stop.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/units.h"
#include "event/clock.h"
#include "source/polled/thread_stats.h"

#ifdef __x86_64__

/* The kernel's own code for "start the call again, unless a signal handler runs first". */
#define ERESTARTNOHAND 514
#define USER_64_BIT_CS 0x33

#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif

/* The calls that any stop fails with EINTR, having done nothing; those on sockets only if a timeout
 * is set. The kernel restarts the others by itself. See signal(7). */
bool stop_breaks_call(uint64_t number)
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

static void set_register(pid_t tid, size_t offset, int64_t value)
{
    ptrace(PTRACE_POKEUSER, tid, (void *)offset, (void *)(intptr_t)value);
}

/* A restart begins the timeout afresh. A thread that was running a moment ago loses little by that,
 * but one that has slept for long might never time out. */
static bool repair(pid_t tid, uint64_t slept_ns, struct user_regs_struct *user)
{
    if (ptrace(PTRACE_GETREGS, tid, NULL, user) < 0 || user->cs != USER_64_BIT_CS)
        return false;
    if ((int64_t)user->rax != -EINTR || !stop_breaks_call(user->orig_rax))
        return true;
    set_register(tid, offsetof(struct user, regs.rax), -ERESTARTNOHAND);
    int timeout_ms = (int)user->r10;
    if (slept_ns && timeout_ms > 0 &&
        (user->orig_rax == SYS_epoll_wait || user->orig_rax == SYS_epoll_pwait))
        set_register(tid, offsetof(struct user, regs.r10),
                     (int64_t)minus((uint64_t)timeout_ms, slept_ns / MILLISECOND));
    return true;
}

static bool repair_and_copy(struct ptrace_stop *stop, pid_t tid)
{
    struct user_regs_struct user;
    if (!repair(tid, 0, &user))
        return false;
    const uint64_t in_dwarf_order[] = {user.rax, user.rdx, user.rcx, user.rbx, user.rsi, user.rdi,
                                       user.rbp, user.rsp, user.r8,  user.r9,  user.r10, user.r11,
                                       user.r12, user.r13, user.r14, user.r15, user.rip};
    stop->regs = (struct regs){0};
    for (unsigned reg = 0; reg < COUNT_OF(in_dwarf_order); reg++)
        regs_set(&stop->regs, reg, in_dwarf_order[reg]);
    ssize_t size = procfs_read_memory(tid, user.rsp, stop->stack.items, stop->stack_size);
    stop->stack.count = (size_t)MAX(size, 0);
    return true;
}

#else

bool stop_breaks_call(uint64_t number)
{
    (void)number;
    return false;
}

static bool repair(pid_t tid, uint64_t slept_ns, struct user_regs_struct *user)
{
    (void)tid, (void)slept_ns, (void)user;
    return false;
}

static bool repair_and_copy(struct ptrace_stop *stop, pid_t tid)
{
    (void)stop, (void)tid;
    return false;
}

#endif

/* Waits for any id, because exec gives a thread the id of its process. WNOWAIT leaves the status
 * uncollected. A signal that the thread stopped for is then delivered even if we are killed, and an
 * exit status is left for the real parent. */
static bool await_stop(struct ptrace_stop *stop, siginfo_t *info)
{
    stop->wait = STOP_AWAITING;
    long result =
        TEMP_FAILURE_RETRY(waitid(P_ALL, 0, info, WEXITED | WNOWAIT | __WALL | __WNOTHREAD));
    stop->wait = STOP_NOT_WAITING;
    return result == 0 && info->si_code == CLD_TRAPPED;
}

enum attachment { DETACHED, SEIZED, INTERRUPTED };

/* It waits for an exec to finish, which may in turn wait for a thread that we have seized already.
 * The kernel resumes that wait after any signal, so a handler has to jump out of it. */
static bool seize(struct ptrace_stop *stop, pid_t tid)
{
    stop->wait = STOP_SEIZING;
    long result =
        ptrace(PTRACE_SEIZE, tid, NULL, (void *)(PTRACE_O_TRACEEXIT | PTRACE_O_TRACEEXEC));
    stop->wait = STOP_NOT_WAITING;
    return result == 0;
}

/* With no event, it stopped on the way to take a signal. A group stop goes on by itself. */
static bool release(const siginfo_t *info)
{
    intptr_t signal = info->si_status >> 8 ? 0 : info->si_status;
    return ptrace(PTRACE_DETACH, info->si_pid, NULL, (void *)signal) == 0;
}

static bool is_on_way_to_user(const siginfo_t *info)
{
    return info->si_status >> 8 == 0 || info->si_status >> 8 == PTRACE_EVENT_STOP;
}

/* A woken one stops by itself only if it is the one to take the signal that woke it. */
static void interrupt_woken(const struct ptrace_stop *stop, enum attachment *attachments)
{
    for (size_t i = 0; i < stop->sibling_count; i++) {
        struct procfs_task seen;
        pid_t tid = stop->siblings[i].tid;
        if (attachments[i] == SEIZED && procfs_task(stop->pid, tid, &seen) &&
            (seen.state == 'R' || seen.state == 't') &&
            ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0)
            attachments[i] = INTERRUPTED;
    }
}

static bool process_has_signal(pid_t tid)
{
    siginfo_t first;
    struct __ptrace_peeksiginfo_args which = {.flags = PTRACE_PEEKSIGINFO_SHARED, .nr = 1};
    return ptrace(PTRACE_PEEKSIGINFO, tid, &which, &first) > 0;
}

static bool serve_sampled(struct ptrace_stop *stop, const siginfo_t *info,
                          enum attachment *attachments)
{
    stop->has_stopped = true;
    stop->time_ns = clock_now_ns(stop->clock);
    stop->has_sample = is_on_way_to_user(info) && repair_and_copy(stop, info->si_pid);
    /* Once released, this thread could take the signal first. */
    if (stop->sibling_count && process_has_signal(info->si_pid))
        interrupt_woken(stop, attachments);
    bool is_released = release(info);
    interrupt_woken(stop, attachments);
    return is_released;
}

static bool serve_sibling(const struct ptrace_stop *stop, const struct sibling *sibling,
                          const siginfo_t *info, enum attachment *attachment)
{
    struct user_regs_struct user;
    bool is_same_wait =
        sibling->asleep_by_ns &&
        procfs_schedstat(stop->pid, sibling->tid).timeslices == sibling->timeslices + 1;
    if (is_on_way_to_user(info))
        repair(info->si_pid,
               is_same_wait ? minus(clock_now_ns(stop->clock), sibling->asleep_by_ns) : 0, &user);
    /* Until the sampled thread is released, another signal may come. Only a signal's stop can be
     * resumed like this: the others may be part of a group stop. */
    *attachment = stop->has_stopped || info->si_status >> 8 ? DETACHED : SEIZED;
    return *attachment == DETACHED
               ? release(info)
               : ptrace(PTRACE_CONT, info->si_pid, NULL, (void *)(intptr_t)info->si_status) == 0;
}

static bool any_is(const struct ptrace_stop *stop, const enum attachment *attachments,
                   enum attachment attachment)
{
    for (size_t i = 0; i < stop->sibling_count; i++)
        if (attachments[i] == attachment)
            return true;
    return false;
}

bool stop_and_copy(struct ptrace_stop *stop)
{
    stop->error = 0;
    stop->has_stopped = stop->has_sample = false;
    vec_reserve(&stop->stack, stop->stack_size);
    enum attachment attachments[MAX_SIBLINGS] = {DETACHED};
    for (size_t i = 0; i < stop->sibling_count; i++)
        attachments[i] = seize(stop, stop->siblings[i].tid) ? SEIZED : DETACHED;

    /* A thread that has gone to sleep meanwhile is not stopped. */
    struct procfs_task seen;
    bool is_running = procfs_task(stop->pid, stop->tid, &seen) && seen.state == 'R';
    if (!is_running || !seize(stop, stop->tid)) {
        stop->error = is_running ? errno : 0;
        return !any_is(stop, attachments, SEIZED);
    }
    ptrace(PTRACE_INTERRUPT, stop->tid, NULL, NULL);
    while (!stop->has_stopped || any_is(stop, attachments, INTERRUPTED)) {
        siginfo_t info = {0};
        /* After an exec, the ids no longer mean what they did. */
        if (!await_stop(stop, &info) || info.si_status >> 8 == PTRACE_EVENT_EXEC)
            return false;
        size_t i = 0;
        while (i < stop->sibling_count && stop->siblings[i].tid != info.si_pid)
            i++;
        if (!(i < stop->sibling_count
                  ? serve_sibling(stop, &stop->siblings[i], &info, &attachments[i])
                  : serve_sampled(stop, &info, attachments)))
            return false;
    }
    return !any_is(stop, attachments, SEIZED);
}
