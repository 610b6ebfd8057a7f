#include "source/perf/access.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/procfs.h"

int perf_open(const struct perf_event_attr *attr, pid_t tid, int cpu)
{
    return (int)syscall(SYS_perf_event_open, attr, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

struct perf_event_attr perf_base_attr(const struct perf_access *access, clockid_t clock)
{
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
        .read_format = access->counts_lost ? PERF_READ_LOST : 0,
        .exclude_kernel = !access->kernel,
        .exclude_hv = true,
        .exclude_guest = true,
        .sample_id_all = true,
        .use_clockid = true,
        .clockid = clock,
    };
}

static void find_cpus(struct perf_access *access)
{
    char text[4096];
    file_read_text(text, sizeof text, "/sys/devices/system/cpu/online");
    text[strcspn(text, "\n")] = '\0';
    if (cpu_list_parse(text, &access->cpus))
        return;
    for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); cpu++)
        vec_push(&access->cpus, cpu);
}

static bool opens(struct perf_event_attr attr, int cpu)
{
    attr.disabled = true;
    int fd = perf_open(&attr, 0, cpu);
    return fd >= 0 && close(fd) == 0;
}

static int explain_refusal(struct error *err)
{
    int cause = errno;
    long level = file_read_number("/proc/sys/kernel/perf_event_paranoid", -2);
    errno = cause;
    if (level == -2 && cause == ENOSYS)
        return error_set(err, "this kernel has no perf_event_open; it needs CONFIG_PERF_EVENTS");
    if (cause != EACCES && cause != EPERM && cause != ENOSYS)
        return error_set(err, "perf_event_open failed: %m");
    if (level > 2 && geteuid() != 0)
        return error_set(
            err,
            "no permission for perf_event_open: kernel.perf_event_paranoid is %ld; run as "
            "root, or allow users their own programs with: sudo sysctl "
            "kernel.perf_event_paranoid=2",
            level);
    return error_set(
        err,
        "no permission for perf_event_open (%m), although kernel.perf_event_paranoid is %ld: "
        "a seccomp filter or a security module denies it; in Docker, add --cap-add PERFMON, "
        "or else run as root outside the sandbox",
        level);
}

int perf_access_probe(struct perf_access *access, clockid_t clock, struct error *err)
{
    *access = (struct perf_access){0};
    find_cpus(access);
    if (!opens(perf_base_attr(access, clock), -1))
        return explain_refusal(err);
    access->kernel = opens(perf_base_attr(&(struct perf_access){.kernel = true}, clock), -1);
    access->counts_lost =
        opens(perf_base_attr(&(struct perf_access){.counts_lost = true}, clock), -1);

    struct perf_event_attr removed = perf_base_attr(access, clock);
    removed.remove_on_exec = true;
    access->removes_on_exec = opens(removed, -1);

    struct perf_event_attr grouped = perf_base_attr(access, clock);
    grouped.sample_type |= PERF_SAMPLE_CGROUP;
    access->samples_cgroup = opens(grouped, -1);

    struct perf_event_attr cycles = perf_base_attr(access, clock);
    cycles.type = PERF_TYPE_HARDWARE;
    cycles.config = PERF_COUNT_HW_CPU_CYCLES;
    cycles.sample_period = 1000000;
    access->cycles = true;
    vec_each (cpu, &access->cpus)
        access->cycles = access->cycles && opens(cycles, *cpu);
    return 0;
}

int perf_explain_attach(pid_t pid, struct error *err)
{
    if (errno == EMFILE || errno == ENFILE)
        return error_set(
            err, "too many open files: each of the target's threads takes a few for each CPU; "
                 "raise the limit (ulimit -n)");
    if (errno != EACCES && errno != EPERM)
        return error_set(err, "cannot record process %d: perf_event_open failed: %m", pid);
    long owner = procfs_status_number(pid, "Uid");
    if (owner != (long)getuid())
        return error_set(
            err,
            "no permission to record process %d, which belongs to user %ld; run as that user "
            "or as root (sudo)",
            pid, owner);
    return error_set(
        err,
        "no permission to record process %d, which has privileges of its own or is not "
        "dumpable; run as root (sudo)",
        pid);
}
