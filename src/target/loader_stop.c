#include "target/loader_stop.h"

#include <elf.h>
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/procfs.h"
#include "base/units.h"
#include "event/clock.h"

#define QUIET_NS (10 * MILLISECOND)

#define LONGEST_HOLD_NS (2 * SECOND)

/* How long a loaded program is given to start another. */
#define LONGEST_WRAPPER_NS (200 * MILLISECOND)

#define EVENT_STOP(event) (SIGTRAP | (event) << 8)
#define SYSCALL_STOP (SIGTRAP | 0x80)
#define OPTIONS (PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD)

/* What a dynamic loader does, and what wrappers do besides before they start a program. A stop
 * changes the result of none of these. */
/* clang-format off */
static const long loader_calls[] = {
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mprotect, SYS_madvise, SYS_openat, SYS_close, SYS_read,
    SYS_pread64, SYS_fcntl, SYS_fstat, SYS_newfstatat, SYS_statx, SYS_faccessat, SYS_readlinkat,
    SYS_getcwd, SYS_uname, SYS_prctl, SYS_prlimit64, SYS_getrandom, SYS_set_tid_address,
    SYS_set_robust_list, SYS_rseq, SYS_sched_getaffinity,
#ifdef __x86_64__
    SYS_arch_prctl, SYS_access, SYS_open, SYS_stat, SYS_readlink,
#endif
};

static const long wrapper_calls[] = {
    SYS_execve, SYS_lseek, SYS_ioctl, SYS_dup, SYS_dup3, SYS_statfs, SYS_faccessat2, SYS_getdents64,
    SYS_chdir, SYS_umask, SYS_pipe2, SYS_socket, SYS_connect, SYS_getpid, SYS_getppid, SYS_gettid,
    SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getgroups, SYS_getpgid, SYS_setpgid,
    SYS_setsid, SYS_sysinfo, SYS_getpriority, SYS_setpriority, SYS_ioprio_set, SYS_personality,
    SYS_sched_setaffinity, SYS_sched_setscheduler, SYS_sched_setattr, SYS_sched_get_priority_min,
    SYS_sched_get_priority_max, SYS_get_mempolicy, SYS_set_mempolicy, SYS_rt_sigaction,
    SYS_rt_sigprocmask, SYS_sigaltstack,
#ifdef __x86_64__
    SYS_dup2, SYS_getpgrp, SYS_fork, SYS_vfork,
#endif
};
/* clang-format on */

struct loader {
    uint64_t base, start, end;
};

struct tracee {
    pid_t pid;
    struct loader loader;
    struct __ptrace_syscall_info call; /* Where it is stopped. */
};

bool loader_stop_begin(pid_t pid)
{
    return ptrace(PTRACE_SEIZE, pid, NULL, (void *)OPTIONS) == 0 &&
           ptrace(PTRACE_INTERRUPT, pid, NULL, NULL) == 0;
}

/* Gives the stop's code, or 0 if the process has ended; its status is then left to be collected.
 * One that is still running at `interrupt_ns` is made to stop. */
static int next_stop(pid_t pid, uint64_t interrupt_ns)
{
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &child_signal, NULL);
    for (;;) {
        siginfo_t info = {0};
        if (waitid(P_PID, (id_t)pid, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) < 0)
            return 0;
        if (info.si_pid)
            return info.si_code == CLD_TRAPPED ? info.si_status : 0;
        if (sigtimedwait(&child_signal, NULL, &(struct timespec){.tv_nsec = QUIET_NS}) < 0 &&
            clock_now_ns(CLOCK_MONOTONIC) >= interrupt_ns)
            ptrace(PTRACE_INTERRUPT, pid, NULL, NULL);
    }
}

static void find_loader(void *context, const struct mapped_file *file)
{
    struct loader *loader = context;
    if (loader->base && !loader->end && file->start >= loader->base)
        *loader = (struct loader){loader->base, file->start, file->start + file->size};
}

static bool is_in_loader(const struct tracee *tracee)
{
    return tracee->loader.end;
}

static bool is_entering(const struct tracee *tracee, long number)
{
    return tracee->call.op == PTRACE_SYSCALL_INFO_ENTRY && (long)tracee->call.entry.nr == number;
}

/* Standard input may keep a reader waiting. */
static bool is_entering_none_but(const struct tracee *tracee, const long *calls, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (is_entering(tracee, calls[i]))
            return calls[i] != SYS_read || tracee->call.entry.args[0] != STDIN_FILENO;
    return tracee->call.op != PTRACE_SYSCALL_INFO_ENTRY;
}

/* A traced exec gives a program none of its privileges. */
static bool is_entering_privileged_exec(const struct tracee *tracee)
{
    char name[PATH_MAX] = "", path[PATH_MAX + 64];
    if (!is_entering(tracee, SYS_execve))
        return false;
    for (size_t at = 0; at + sizeof(long) < sizeof name && strlen(name) == at; at += sizeof(long)) {
        long word = ptrace(PTRACE_PEEKDATA, tracee->pid, tracee->call.entry.args[0] + at, NULL);
        memcpy(name + at, &word, sizeof word);
    }
    snprintf(path, sizeof path, "/proc/%d/%s/%s", tracee->pid, name[0] == '/' ? "root" : "cwd",
             name);
    struct stat file;
    return stat(path, &file) == 0 && (file.st_mode & (S_ISUID | S_ISGID) ||
                                      getxattr(path, "security.capability", NULL, 0) > 0);
}

/* Takes in a stop. False if the tracee has ended or had to be detached. */
static bool take_stop(struct tracee *tracee, int stop)
{
    if (!stop)
        return false;
    if (stop == EVENT_STOP(PTRACE_EVENT_EXEC)) {
        tracee->loader = (struct loader){.base = procfs_auxv(tracee->pid, AT_BASE)};
        procfs_mappings(tracee->pid, find_loader, &tracee->loader);
    }
    tracee->call = (struct __ptrace_syscall_info){0};
    ptrace(PTRACE_GET_SYSCALL_INFO, tracee->pid, (void *)sizeof tracee->call, &tracee->call);
    /* With musl the loader is also the C library, so only its calls show that it has finished. */
    uint64_t pc = tracee->call.instruction_pointer;
    if (pc < tracee->loader.start || pc >= tracee->loader.end ||
        !is_entering_none_but(tracee, loader_calls, COUNT_OF(loader_calls)))
        tracee->loader = (struct loader){0};
    bool is_ours = stop == SYSCALL_STOP || (stop >> 8 && (stop & 0xff) == SIGTRAP);
    if (is_ours && !is_entering_privileged_exec(tracee))
        return true;
    ptrace(PTRACE_DETACH, tracee->pid, NULL, (void *)(uintptr_t)(stop < NSIG ? stop : 0));
    return false;
}

bool loader_stop_run(pid_t pid, void (*at_each_stop)(void *context), void *context)
{
    struct tracee tracee = {.pid = pid};
    uint64_t deadline_ns = UINT64_MAX;
    /* After the exec, one that is quiet may be past the loader, and computing. */
    for (int stop;
         take_stop(&tracee, stop = next_stop(pid, deadline_ns == UINT64_MAX ? deadline_ns : 0));) {
        if (stop == EVENT_STOP(PTRACE_EVENT_EXEC))
            deadline_ns = clock_now_ns(CLOCK_MONOTONIC) + LONGEST_HOLD_NS;
        if (deadline_ns != UINT64_MAX) {
            at_each_stop(context);
            if (!is_in_loader(&tracee))
                return true;
        }
        if (clock_now_ns(CLOCK_MONOTONIC) > deadline_ns) {
            loader_stop_end(pid);
            return false;
        }
        ptrace(PTRACE_SYSCALL, pid, NULL, NULL);
    }
    return false;
}

static bool may_go_on(const struct tracee *tracee)
{
    uint64_t first = tracee->call.entry.args[0];
    if (is_entering(tracee, SYS_futex))
        return (tracee->call.entry.args[1] & (uint64_t)FUTEX_CMD_MASK) == FUTEX_WAKE;
    if (is_entering(tracee, SYS_clone))
        return !(first & CLONE_THREAD);
    if (is_entering(tracee, SYS_clone3))
        return !(ptrace(PTRACE_PEEKDATA, tracee->pid, first, NULL) & CLONE_THREAD);
    return is_entering_none_but(tracee, loader_calls, COUNT_OF(loader_calls)) ||
           is_entering_none_but(tracee, wrapper_calls, COUNT_OF(wrapper_calls));
}

static void move_to_child(struct tracee *tracee)
{
    unsigned long child = 0;
    ptrace(PTRACE_GETEVENTMSG, tracee->pid, NULL, &child);
    loader_stop_end(tracee->pid);
    tracee->pid = (pid_t)child;
}

void loader_stop_follow(pid_t pid, bool (*is_awaited)(void *context), void *context)
{
    struct tracee tracee = {.pid = pid};
    ptrace(PTRACE_SETOPTIONS, pid, NULL,
           (void *)(OPTIONS | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK));
    uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC), last_ns = now_ns + 2 * LONGEST_HOLD_NS;
    uint64_t deadline_ns = now_ns + LONGEST_WRAPPER_NS;
    for (int stop = SYSCALL_STOP; take_stop(&tracee, stop);
         stop = next_stop(tracee.pid, deadline_ns)) {
        if (stop == EVENT_STOP(PTRACE_EVENT_FORK) || stop == EVENT_STOP(PTRACE_EVENT_VFORK)) {
            move_to_child(&tracee);
            continue;
        }
        uint64_t stopped_ns = clock_now_ns(CLOCK_MONOTONIC);
        bool is_done = !is_awaited(context) && !is_in_loader(&tracee);
        now_ns = clock_now_ns(CLOCK_MONOTONIC);
        deadline_ns = MIN(deadline_ns + (now_ns - stopped_ns), last_ns); /* That time was ours. */
        if (is_in_loader(&tracee))
            deadline_ns = MIN(now_ns + LONGEST_WRAPPER_NS, last_ns);
        if (is_done || now_ns >= deadline_ns || !may_go_on(&tracee)) {
            loader_stop_end(tracee.pid);
            return;
        }
        ptrace(PTRACE_SYSCALL, tracee.pid, NULL, NULL);
    }
    /* A child's end goes to its tracer first, and to its parent only once that has collected it. */
    if (tracee.pid != pid)
        waitpid(tracee.pid, NULL, WNOHANG | __WALL);
}

void loader_stop_end(pid_t pid)
{
    ptrace(PTRACE_DETACH, pid, NULL, NULL);
}
