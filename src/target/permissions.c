#include "target/permissions.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/procfs.h"

#define NO_SUCH_SETTING (-100)
#define YAMA_ONLY_ROOT 2
#define YAMA_FORBIDS_ALL 3

/* The paranoid levels above this are Debian's and Ubuntu's own, and may not yield to CAP_PERFMON.
 */
#define HIGHEST_FOR_PERFMON 2

struct diagnosis diagnosis_make(const char *cause, const char *fix, const char *why_format, ...)
{
    struct diagnosis diagnosis = {.cause = cause};
    va_list args;
    va_start(args, why_format);
    vsnprintf(diagnosis.why, sizeof diagnosis.why, why_format, args);
    va_end(args);
    snprintf(diagnosis.fix, sizeof diagnosis.fix, "%s", fix);
    return diagnosis;
}

struct diagnosis_text diagnosis_text(struct diagnosis diagnosis)
{
    struct diagnosis_text phrase;
    snprintf(phrase.text, sizeof phrase.text, "%s%s%s", diagnosis.why,
             diagnosis.fix[0] ? "; to allow it: " : "", diagnosis.fix);
    return phrase;
}

bool is_denial(int error)
{
    return error == EACCES || error == EPERM || error == ENOSYS;
}

/* Makes the call with arguments that the kernel rejects before it checks any permission. A refusal
 * can then come only from a filter in front of it. */
static bool is_filtered(enum target_use use)
{
    long result = use == TARGET_USE_PERF     ? syscall(SYS_perf_event_open, NULL, 0, -1, -1, ~0UL)
                  : use == TARGET_USE_PTRACE ? ptrace(PTRACE_INTERRUPT, 0, NULL, NULL)
                                             : process_vm_readv(0, NULL, 0, NULL, 0, ~0UL);
    return result < 0 && is_denial(errno) && procfs_status_number(getpid(), "Seccomp") > 0;
}

static struct diagnosis blame_seccomp(enum target_use use)
{
    static const char *const calls[] = {"perf_event_open", "ptrace", "process_vm_readv"};
    return diagnosis_make("seccomp", "docker run --cap-add SYS_PTRACE ...",
                          "a seccomp filter, such as a container's, denies %s, even to root",
                          calls[use]);
}

static struct diagnosis blame_security_module(void)
{
    return diagnosis_make("security-module", "",
                          "a security module (SELinux, AppArmor or lockdown) or a user namespace "
                          "denies it; the kernel's log may say which");
}

struct credentials {
    uint64_t uids[3], gids[3];     /* Real, effective and saved. */
    uint64_t permitted, effective; /* Capabilities. */
};

static bool read_credentials(pid_t pid, struct credentials *credentials)
{
    struct procfs_status status;
    *credentials = (struct credentials){0};
    if (!procfs_status(pid, &status))
        return false;
    procfs_status_list(&status, "Uid", 10, credentials->uids, 3);
    procfs_status_list(&status, "Gid", 10, credentials->gids, 3);
    procfs_status_list(&status, "CapPrm", 16, &credentials->permitted, 1);
    procfs_status_list(&status, "CapEff", 16, &credentials->effective, 1);
    return true;
}

bool has_capability(unsigned capability)
{
    struct credentials own;
    return read_credentials(getpid(), &own) && own.effective >> capability & 1;
}

/* Behind the filter the paranoid level still applies. Only a container's root gets the capability,
 * and with that it is enough to come down to the levels that yield to it. Before
 * Docker 23, the filter stays in spite of the capability. */
static struct diagnosis blame_perf_filter(long level, enum perf_use use)
{
    struct diagnosis diagnosis = blame_seccomp(TARGET_USE_PERF);
    bool needs_root = use == PERF_USE_TRACEPOINTS;
    long needed = geteuid() == 0 || needs_root ? HIGHEST_FOR_PERFMON : use;
    char level_fix[64] = "";
    if (level > needed && !has_capability(CAP_SYS_ADMIN))
        snprintf(level_fix, sizeof level_fix, "sudo sysctl kernel.perf_event_paranoid=%ld && ",
                 needed);
    snprintf(diagnosis.fix, sizeof diagnosis.fix, "%sdocker run --cap-add PERFMON %s%s...",
             level_fix,
             prctl(PR_CAPBSET_READ, CAP_PERFMON) > 0 ? "--security-opt seccomp=unconfined " : "",
             needs_root ? "-u root -v /sys/kernel/tracing:/sys/kernel/tracing:ro " : "");
    return diagnosis;
}

struct diagnosis diagnose_perf(int error, enum perf_use use)
{
    long level = file_read_number("/proc/sys/kernel/perf_event_paranoid", NO_SUCH_SETTING);
    if (!is_denial(error))
        return diagnosis_make("failed", "", "perf_event_open failed: %s", strerror(error));
    if (level == NO_SUCH_SETTING && error == ENOSYS)
        return diagnosis_make("absent", "", "this kernel was built without CONFIG_PERF_EVENTS");
    char fix[128];
    if (use == PERF_USE_TRACEPOINTS)
        snprintf(fix, sizeof fix, "sudo rearview record ...");
    else
        snprintf(fix, sizeof fix, "sudo sysctl kernel.perf_event_paranoid=%d", (int)use);
    if (is_filtered(TARGET_USE_PERF))
        return blame_perf_filter(level, use);
    if (level <= (long)use || has_capability(CAP_SYS_ADMIN) ||
        (level <= HIGHEST_FOR_PERFMON && has_capability(CAP_PERFMON)))
        return blame_security_module();
    return diagnosis_make("paranoid", fix,
                          "kernel.perf_event_paranoid is %ld, which leaves this to root%s", level,
                          has_capability(CAP_PERFMON) ? ", and not to CAP_PERFMON" : "");
}

/* The kernel gives root the /proc files of a process that is not dumpable. */
static bool is_dumpable(pid_t pid, const struct credentials *target)
{
    char path[40];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    return stat(path, &status) < 0 || status.st_uid == target->uids[1];
}

/* In the order of the kernel's ptrace_may_access(), but for capabilities: gaining those also makes
 * a process not dumpable. The cause is NULL if all is in order. */
static struct diagnosis compare_credentials(pid_t pid, const struct credentials *target)
{
    char fix[64];
    struct credentials own;
    read_credentials(getpid(), &own);
    if (geteuid() == 0)
        snprintf(fix, sizeof fix, "docker run --cap-add SYS_PTRACE ...");
    else
        snprintf(fix, sizeof fix, "sudo rearview record -p %d ...", pid);
    if (target->uids[0] != getuid())
        return diagnosis_make("other-user", fix, "it belongs to user %lu", target->uids[0]);
    for (size_t i = 0; i < COUNT_OF(target->uids); i++)
        if (target->uids[i] != getuid() || target->gids[i] != getgid())
            return diagnosis_make("other-user", fix,
                                  "it runs as user %lu and group %lu, as after setuid or setgid",
                                  target->uids[i], target->gids[i]);
    if (target->permitted & ~own.permitted)
        return diagnosis_make("capabilities", fix,
                              "it has capabilities that you lack (mask %#lx), as file capabilities "
                              "give; getcap shows those of its binary, and a copy has none",
                              target->permitted & ~own.permitted);
    if (!is_dumpable(pid, target))
        return diagnosis_make("not-dumpable", fix,
                              "it is not dumpable: it has changed its user, or asked for that with "
                              "prctl(PR_SET_DUMPABLE)");
    return (struct diagnosis){0};
}

bool target_is_out_of_reach(pid_t pid)
{
    struct credentials target;
    return pid > 0 && read_credentials(pid, &target) && compare_credentials(pid, &target).cause &&
           !has_capability(CAP_SYS_PTRACE);
}

struct diagnosis diagnose_target(pid_t pid, int error, enum target_use use)
{
    struct credentials target;
    if (error == ESRCH || error == ENOENT || !read_credentials(pid, &target))
        return diagnosis_make("exited", "", "it has exited");
    if (!is_denial(error))
        return diagnosis_make("failed", "", "%s", strerror(error));
    if (is_filtered(use))
        return use == TARGET_USE_PERF ? diagnose_perf(error, PERF_USE_OWN) : blame_seccomp(use);
    bool is_privileged = has_capability(CAP_SYS_PTRACE);
    struct diagnosis diagnosis = compare_credentials(pid, &target);
    if (diagnosis.cause && !is_privileged)
        return diagnosis;
    if (use == TARGET_USE_PERF)
        return diagnose_perf(error, PERF_USE_OWN);
    long tracer = procfs_status_number(pid, "TracerPid");
    if (use == TARGET_USE_PTRACE && tracer > 0)
        return diagnosis_make("traced", "",
                              "process %ld is tracing it already; detach that debugger or tracer",
                              tracer);
    long scope = file_read_number("/proc/sys/kernel/yama/ptrace_scope", 0);
    if (scope >= YAMA_FORBIDS_ALL)
        return diagnosis_make("yama", "",
                              "Yama forbids ptrace even to root, until the next boot "
                              "(kernel.yama.ptrace_scope is %ld)",
                              scope);
    if (scope > 0 && !is_privileged)
        return diagnosis_make("yama", "sudo sysctl kernel.yama.ptrace_scope=0",
                              "Yama leaves %s to root (kernel.yama.ptrace_scope is %ld)",
                              scope == 1 ? "all but the commands that Rearview launches" : "ptrace",
                              scope);
    return blame_security_module();
}

/* Opening a process's memory takes the same permission as attaching to it. */
static int try_attach_mode(pid_t tid, enum target_use use)
{
    char path[40];
    snprintf(path, sizeof path, "/proc/%d/mem", tid);
    if (is_filtered(use))
        return EPERM;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno;
    close(fd);
    return 0;
}

int target_try_ptrace(pid_t tid)
{
    return procfs_status_number(tid, "TracerPid") > 0 ? EPERM
                                                      : try_attach_mode(tid, TARGET_USE_PTRACE);
}

int target_try_read(pid_t tid)
{
    return try_attach_mode(tid, TARGET_USE_READ);
}

int target_try_child_read(void)
{
    long scope = file_read_number("/proc/sys/kernel/yama/ptrace_scope", 0);
    bool is_left_to_root = scope == YAMA_ONLY_ROOT && !has_capability(CAP_SYS_PTRACE);
    return is_filtered(TARGET_USE_READ) || is_left_to_root || scope >= YAMA_FORBIDS_ALL ? EPERM : 0;
}
