#include "doctor/doctor.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/procfs.h"
#include "code/symbols/kernel_symbols.h"
#include "control/server.h"
#include "doctor/probes.h"
#include "source/i915/gpu.h"
#include "source/polled/polled.h"
#include "source/ptrace/stop.h"
#include "source/timer/launch.h"

__attribute__((noinline)) void subject_function(void)
{
    for (int i = 0; i < 500000; i++)
        __asm__ volatile("");
}

static _Noreturn void be_subject(pid_t doctor)
{
    void (*volatile call)(void) = subject_function; /* So that it is not a copy that runs. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (getppid() == doctor) {
        call();
        usleep(200);
    }
    _exit(0);
}

/* Each gives 0 or an errno. */
static int stop_and_release(pid_t subject)
{
    if (ptrace(PTRACE_SEIZE, subject, NULL, NULL) < 0 ||
        ptrace(PTRACE_INTERRUPT, subject, NULL, NULL) < 0 || waitpid(subject, NULL, __WALL) < 0 ||
        ptrace(PTRACE_DETACH, subject, NULL, NULL) < 0)
        return errno;
    return 0;
}

static int read_from(pid_t subject)
{
    char byte;
    return procfs_read_memory(subject, (uintptr_t)subject_function, &byte, 1) < 0 ? errno : 0;
}

/* Yama lets an ancestor do what it forbids to others, so the subject's sibling tries. */
static int try_as_stranger(int (*attempt)(pid_t subject), pid_t subject)
{
    int status = 0;
    pid_t sibling = fork();
    if (sibling == 0)
        _exit(attempt(subject));
    if (sibling < 0 || waitpid(sibling, &status, 0) < 0)
        return errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

static struct diagnosis judge(pid_t tid, int error, enum target_use use)
{
    if (use == TARGET_USE_PTRACE && !STOP_IS_SUPPORTED)
        return diagnosis_make("absent", "", "the ptrace sampler runs only on x86-64");
    return error ? diagnose_target(tid, error, use) : WORKS;
}

static struct diagnosis probe_ptrace_launch(pid_t subject)
{
    return judge(subject, stop_and_release(subject), TARGET_USE_PTRACE);
}

static struct diagnosis probe_ptrace_attach(pid_t subject)
{
    return judge(subject, try_as_stranger(stop_and_release, subject), TARGET_USE_PTRACE);
}

static struct diagnosis probe_outside_reads(pid_t subject)
{
    return judge(subject, try_as_stranger(read_from, subject), TARGET_USE_READ);
}

static struct diagnosis probe_timer(pid_t subject)
{
    int error = read_from(subject);
    if (error)
        return judge(subject, error, TARGET_USE_READ);
    const char *obstacle = timer_machine_obstacle();
    return obstacle ? diagnosis_make("absent", "", "%s", obstacle) : WORKS;
}

static struct diagnosis probe_kernel_symbols(pid_t subject)
{
    (void)subject;
    if (!kernel_symbols_hidden())
        return WORKS;
    if (access("/proc/kallsyms", F_OK) < 0)
        return diagnosis_make("absent", "", "this kernel has no /proc/kallsyms");
    long restricted = file_read_number("/proc/sys/kernel/kptr_restrict", 0);
    const char *fix = geteuid() ? "sudo sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=1"
                      : restricted > 1 ? "sudo sysctl kernel.kptr_restrict=1"
                                       : "docker run --cap-add SYSLOG ...";
    if (geteuid() && !restricted)
        return diagnosis_make("kptr-restrict", "sudo sysctl kernel.perf_event_paranoid=1",
                              "/proc/kallsyms hides its addresses from users while "
                              "kernel.perf_event_paranoid is above 1");
    return diagnosis_make("kptr-restrict", fix,
                          "/proc/kallsyms hides its addresses (kernel.kptr_restrict is %ld)",
                          restricted);
}

static struct diagnosis probe_control_folder(pid_t subject)
{
    (void)subject;
    struct control_server server;
    struct error err;
    if (control_server_open(&server, "doctor", true, &err) < 0)
        return diagnosis_make("folder", "export XDG_RUNTIME_DIR=$(mktemp -d)", "%s", err.text);
    control_server_close(&server);
    return WORKS;
}

static struct diagnosis probe_target_ptrace(pid_t tid)
{
    return judge(tid, target_try_ptrace(tid), TARGET_USE_PTRACE);
}

static struct diagnosis probe_target_states(pid_t tid)
{
    return judge(tid, polled_try_mappings(tid), TARGET_USE_READ);
}

static struct diagnosis probe_target_reads(pid_t tid)
{
    return judge(tid, target_try_read(tid), TARGET_USE_READ);
}

static const struct {
    const char *name, *purpose;
    struct diagnosis (*probe)(pid_t pid);
    bool is_of_target;
} probes[] = {
    {"sampling", "stack samples from perf_event_open", probe_sampling, false},
    {"sample-rate", "999 of them a second", probe_sample_rate, false},
    {"switches", "exact times of sleeps and of waits for a CPU", probe_switches, false},
    {"breakpoints", "--on-call, and exact --on-slow", probe_breakpoints, false},
    {"kernel-frames", "time in the kernel, and the stacks of short waits", probe_kernel_frames,
     false},
    {"kernel-symbols", "the names of kernel functions", probe_kernel_symbols, false},
    {"tracepoints", "-e SYSTEM:NAME, and who woke a thread", probe_tracepoints, false},
    {"cycles", "hardware events", probe_cycles, false},
    {"branches", "--branches", probe_branches, false},
    {"i915", "--i915 and i915 record: an Intel GPU's counters", gpu_probe, false},
    {"intel-pt", "--intel-pt and gdb-remote", probe_intel_pt, false},
    {"system-wide", "-a and -C", probe_system_wide, false},
    {"cgroups", "--cgroup", probe_cgroups, false},
    {"locked-memory", "sample buffers of a good size", probe_locked_memory, false},
    {"timer", "a command's running stacks, without perf", probe_timer, false},
    {"ptrace-launch", "--sampler ptrace, on a command", probe_ptrace_launch, false},
    {"ptrace-attach", "--sampler ptrace, with -p", probe_ptrace_attach, false},
    {"outside-reads", "the stacks of blocked threads, with -p", probe_outside_reads, false},
    {"control-folder", "mark, dump, status and stop", probe_control_folder, false},
    {"target-perf", "sampling the target with perf", probe_perf_attach, true},
    {"target-ptrace", "sampling the target with ptrace", probe_target_ptrace, true},
    {"target-states", "the states of the target's threads, without perf", probe_target_states,
     true},
    {"target-reads", "the stacks of the target's blocked threads", probe_target_reads, true},
};

/* A main thread may have exited before the others. */
static pid_t live_thread(pid_t pid)
{
    struct pid_list tids = {0};
    struct procfs_task task;
    pid_t found = 0;
    procfs_threads(pid, &tids);
    vec_each (tid, &tids)
        if (!found && procfs_task(pid, *tid, &task) && task.state != 'Z')
            found = *tid;
    vec_free(&tids);
    return found;
}

static bool works(const struct checkup *checkup, const char *name)
{
    vec_each (check, &checkup->checks)
        if (strcmp(check->name, name) == 0)
            return !check->result.cause;
    return false;
}

int doctor_examine(struct checkup *checkup, pid_t target, struct error *err)
{
    *checkup = (struct checkup){0};
    pid_t doctor = getpid(), tid = target ? live_thread(target) : 0;
    if (target && !tid)
        return error_set(err, "process %d has exited; check the id with ps", target);
    signal(SIGCHLD, SIG_DFL);
    pid_t subject = fork();
    if (subject == 0)
        be_subject(doctor);
    if (subject < 0)
        return error_set(err, "cannot start a process to try things on: %m; raise ulimit -u");
    for (size_t i = 0; i < COUNT_OF(probes); i++)
        if (tid || !probes[i].is_of_target)
            vec_push(&checkup->checks,
                     (struct check){probes[i].name, probes[i].purpose,
                                    probes[i].probe(probes[i].is_of_target ? tid : subject)});
    kill(subject, SIGKILL);
    waitpid(subject, NULL, 0);
    checkup->sampler = works(checkup, target ? "target-perf" : "sampling") ? "perf"
                       : !target && works(checkup, "timer")                ? "timer"
                       : !target || works(checkup, "target-states")        ? "proc"
                                                                           : NULL;
    return 0;
}
