#include "source/ptrace/hold.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/units.h"
#include "event/clock.h"
#include "source/ptrace/thread_stats.h"

#ifdef __x86_64__

/* The kernel's own code for "start the call again, unless a signal handler runs first". */
#define ERESTARTNOHAND 514
#define USER_64_BIT_CS 0x33

#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif

/* The calls that any stop fails with EINTR, having done nothing; those on sockets only if a timeout
 * is set. The kernel restarts the others by itself. See signal(7). */
bool hold_breaks_call(uint64_t number)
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
    if ((int64_t)user->rax != -EINTR || !hold_breaks_call(user->orig_rax))
        return true;
    set_register(tid, offsetof(struct user, regs.rax), -ERESTARTNOHAND);
    int timeout_ms = (int)user->r10;
    if (slept_ns && timeout_ms > 0 &&
        (user->orig_rax == SYS_epoll_wait || user->orig_rax == SYS_epoll_pwait))
        set_register(tid, offsetof(struct user, regs.r10),
                     (int64_t)minus((uint64_t)timeout_ms, slept_ns / MILLISECOND));
    return true;
}

static bool repair_and_copy(struct hold *hold, pid_t tid)
{
    struct user_regs_struct user;
    if (!repair(tid, 0, &user))
        return false;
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

bool hold_breaks_call(uint64_t number)
{
    (void)number;
    return false;
}

static bool repair(pid_t tid, uint64_t slept_ns, struct user_regs_struct *user)
{
    (void)tid, (void)slept_ns, (void)user;
    return false;
}

static bool repair_and_copy(struct hold *hold, pid_t tid)
{
    (void)hold, (void)tid;
    return false;
}

#endif

/* Any id, because exec gives a thread its process's. The news is left uncollected: a signal that
 * the thread stopped for is then delivered even if we are killed, and an exit status is not ours.
 */
static bool await_stop(struct hold *hold, siginfo_t *info)
{
    hold->wait = HOLD_AWAITING_STOP;
    long result =
        TEMP_FAILURE_RETRY(waitid(P_ALL, 0, info, WEXITED | WNOWAIT | __WALL | __WNOTHREAD));
    hold->wait = HOLD_NOT_WAITING;
    return result == 0 && info->si_code == CLD_TRAPPED;
}

enum grip { LOOSE, SEIZED, INTERRUPTED };

/* It waits for an exec to finish, which may in turn wait for a thread that we have seized already.
 * The kernel resumes that wait after any signal, so a handler has to jump out of it. */
static bool seize(struct hold *hold, pid_t tid)
{
    hold->wait = HOLD_SEIZING;
    long result =
        ptrace(PTRACE_SEIZE, tid, NULL, (void *)(PTRACE_O_TRACEEXIT | PTRACE_O_TRACEEXEC));
    hold->wait = HOLD_NOT_WAITING;
    return result == 0;
}

/* With no event, it stopped on the way to take a signal. A group stop goes on by itself. */
static bool release(const siginfo_t *stop)
{
    intptr_t signal = stop->si_status >> 8 ? 0 : stop->si_status;
    return ptrace(PTRACE_DETACH, stop->si_pid, NULL, (void *)signal) == 0;
}

static bool is_on_way_to_user(const siginfo_t *stop)
{
    return stop->si_status >> 8 == 0 || stop->si_status >> 8 == PTRACE_EVENT_STOP;
}

/* A woken one stops by itself only if it is the one to take the signal that woke it. */
static void interrupt_woken(const struct hold *hold, enum grip *grips)
{
    for (size_t i = 0; i < hold->bystander_count; i++) {
        struct procfs_task seen;
        pid_t tid = hold->bystanders[i].tid;
        if (grips[i] == SEIZED && procfs_task(hold->pid, tid, &seen) &&
            (seen.state == 'R' || seen.state == 't') &&
            ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0)
            grips[i] = INTERRUPTED;
    }
}

static bool process_has_signal(pid_t tid)
{
    siginfo_t first;
    struct __ptrace_peeksiginfo_args which = {.flags = PTRACE_PEEKSIGINFO_SHARED, .nr = 1};
    return ptrace(PTRACE_PEEKSIGINFO, tid, &which, &first) > 0;
}

static bool serve_sampled(struct hold *hold, const siginfo_t *stop, enum grip *grips)
{
    hold->has_stopped = true;
    hold->time_ns = clock_now_ns(hold->clock);
    hold->has_sample = is_on_way_to_user(stop) && repair_and_copy(hold, stop->si_pid);
    /* Once released, this thread could take the signal first. */
    if (hold->bystander_count && process_has_signal(stop->si_pid))
        interrupt_woken(hold, grips);
    bool is_released = release(stop);
    interrupt_woken(hold, grips);
    return is_released;
}

static bool serve_bystander(const struct hold *hold, const struct bystander *bystander,
                            const siginfo_t *stop, enum grip *grip)
{
    struct user_regs_struct user;
    bool is_same_wait =
        bystander->asleep_by_ns &&
        procfs_schedstat(hold->pid, bystander->tid).timeslices == bystander->timeslices + 1;
    if (is_on_way_to_user(stop))
        repair(stop->si_pid,
               is_same_wait ? minus(clock_now_ns(hold->clock), bystander->asleep_by_ns) : 0, &user);
    /* Until the sampled thread is released, another signal may come. Only a signal's stop can be
     * resumed like this: the others may be part of a group stop. */
    *grip = hold->has_stopped || stop->si_status >> 8 ? LOOSE : SEIZED;
    return *grip == LOOSE
               ? release(stop)
               : ptrace(PTRACE_CONT, stop->si_pid, NULL, (void *)(intptr_t)stop->si_status) == 0;
}

static bool any_is(const struct hold *hold, const enum grip *grips, enum grip grip)
{
    for (size_t i = 0; i < hold->bystander_count; i++)
        if (grips[i] == grip)
            return true;
    return false;
}

bool hold_and_copy(struct hold *hold)
{
    hold->error = 0;
    hold->has_stopped = hold->has_sample = false;
    vec_reserve(&hold->stack, hold->stack_size);
    enum grip grips[MAX_BYSTANDERS] = {LOOSE};
    for (size_t i = 0; i < hold->bystander_count; i++)
        grips[i] = seize(hold, hold->bystanders[i].tid) ? SEIZED : LOOSE;

    /* A thread that has gone to sleep meanwhile is left in peace. */
    struct procfs_task seen;
    bool is_running = procfs_task(hold->pid, hold->tid, &seen) && seen.state == 'R';
    if (!is_running || !seize(hold, hold->tid)) {
        hold->error = is_running ? errno : 0;
        return !any_is(hold, grips, SEIZED);
    }
    ptrace(PTRACE_INTERRUPT, hold->tid, NULL, NULL);
    while (!hold->has_stopped || any_is(hold, grips, INTERRUPTED)) {
        siginfo_t stop = {0};
        /* After an exec, the ids no longer mean what they did. */
        if (!await_stop(hold, &stop) || stop.si_status >> 8 == PTRACE_EVENT_EXEC)
            return false;
        size_t i = 0;
        while (i < hold->bystander_count && hold->bystanders[i].tid != stop.si_pid)
            i++;
        if (!(i < hold->bystander_count
                  ? serve_bystander(hold, &hold->bystanders[i], &stop, &grips[i])
                  : serve_sampled(hold, &stop, grips)))
            return false;
    }
    return !any_is(hold, grips, SEIZED);
}
