#include "target/loader_stop.h"

#include <elf.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "base/procfs.h"
#include "base/units.h"
#include "event/clock.h"

#define QUIET_NS (10 * MILLISECOND)

/* With musl the loader is also the C library, so the program never seems to leave it. */
#define LONGEST_HOLD_NS (2 * SECOND)

#define EXEC_STOP (SIGTRAP | PTRACE_EVENT_EXEC << 8)
#define SYSCALL_STOP (SIGTRAP | 0x80)
#define INTERRUPT_STOP (SIGTRAP | PTRACE_EVENT_STOP << 8)

struct loader {
    uint64_t base, start, end;
};

bool loader_stop_begin(pid_t pid)
{
    return ptrace(PTRACE_SEIZE, pid, NULL, (void *)(PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD)) ==
           0;
}

/* Gives the stop's code, or 0 if the process has ended; its status is then left to be collected. */
static int next_stop(pid_t pid, const sigset_t *child_signal, bool may_interrupt)
{
    for (;;) {
        siginfo_t info = {0};
        if (waitid(P_PID, (id_t)pid, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT) < 0)
            return 0;
        if (info.si_pid)
            return info.si_code == CLD_TRAPPED ? info.si_status : 0;
        /* It may be past the loader, and computing. */
        if (sigtimedwait(child_signal, NULL, &(struct timespec){.tv_nsec = QUIET_NS}) < 0 &&
            may_interrupt)
            ptrace(PTRACE_INTERRUPT, pid, NULL, NULL);
    }
}

static void find_loader(void *context, const struct mapped_file *file)
{
    struct loader *loader = context;
    if (loader->base && !loader->end && file->start >= loader->base)
        *loader = (struct loader){loader->base, file->start, file->start + file->size};
}

static bool is_in_loader(pid_t pid, const struct loader *loader)
{
    struct __ptrace_syscall_info info = {0};
    ptrace(PTRACE_GET_SYSCALL_INFO, pid, (void *)sizeof info, &info);
    return info.instruction_pointer >= loader->start && info.instruction_pointer < loader->end;
}

bool loader_stop_run(pid_t pid, void (*at_each_stop)(void *context), void *context)
{
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &child_signal, NULL);

    struct loader loader = {0};
    uint64_t deadline_ns = 0;
    for (int stop; (stop = next_stop(pid, &child_signal, deadline_ns != 0));) {
        if (stop == EXEC_STOP) {
            loader = (struct loader){.base = procfs_auxv(pid, AT_BASE)};
            procfs_mappings(pid, find_loader, &loader);
            deadline_ns = clock_now_ns(CLOCK_MONOTONIC) + LONGEST_HOLD_NS;
        } else if (stop != SYSCALL_STOP && stop != INTERRUPT_STOP) {
            ptrace(PTRACE_DETACH, pid, NULL, (void *)(uintptr_t)(stop < NSIG ? stop : 0));
            return false;
        }
        at_each_stop(context);
        if (!is_in_loader(pid, &loader))
            return true;
        if (clock_now_ns(CLOCK_MONOTONIC) > deadline_ns) {
            loader_stop_end(pid);
            return false;
        }
        ptrace(PTRACE_SYSCALL, pid, NULL, NULL);
    }
    return false;
}

void loader_stop_end(pid_t pid)
{
    ptrace(PTRACE_DETACH, pid, NULL, NULL);
}
