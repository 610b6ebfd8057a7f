#include "source/perf/access.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "target/permissions.h"

int perf_open_on(const struct perf_event_attr *attr, struct event_target target, int cpu,
                 int group_fd)
{
    return (int)syscall(SYS_perf_event_open, attr, target.id, cpu, group_fd,
                        PERF_FLAG_FD_CLOEXEC | (target.is_cgroup ? PERF_FLAG_PID_CGROUP : 0));
}

int perf_open(const struct perf_event_attr *attr, pid_t tid, int cpu)
{
    return perf_open_on(attr, (struct event_target){.id = tid}, cpu, -1);
}

int perf_target_cpus(struct event_target *target, const char *cgroup, struct error *err)
{
    *target = (struct event_target){cgroup ? open(cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1,
                                    cgroup};
    return cgroup && target->id < 0 ? error_set(err, "cannot open the cgroup %s: %m", cgroup) : 0;
}

uint64_t memlock_limit(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_MEMLOCK, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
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
        .clockid = clock == CLOCK_BOOTTIME && access->converts_boot_clock ? CLOCK_MONOTONIC : clock,
    };
}

void cpus_find(const char *which, struct pid_list *cpus)
{
    char text[4096];
    file_read_text(text, sizeof text, "/sys/devices/system/cpu/%s", which);
    text[strcspn(text, "\n")] = '\0';
    if (cpu_list_parse(text, cpus))
        return;
    for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); cpu++)
        vec_push(cpus, cpu);
}

static bool opens(struct perf_event_attr attr, int cpu)
{
    attr.disabled = true;
    int fd = perf_open(&attr, 0, cpu);
    return fd >= 0 && close(fd) == 0;
}

int perf_try(void)
{
    return opens(perf_base_attr(&(struct perf_access){0}, CLOCK_MONOTONIC), -1) ? 0 : errno;
}

static int explain_refusal(struct error *err)
{
    if (errno == EMFILE || errno == ENFILE)
        return perf_explain_attach(0, err);
    if (!is_denial(errno))
        return error_set(err, "perf_event_open failed: %m");
    return error_set(err, "no permission for perf_event_open: %s",
                     diagnosis_text(diagnose_perf(errno, PERF_USE_OWN)).text);
}

int perf_access_probe(struct perf_access *access, clockid_t clock, struct error *err)
{
    *access = (struct perf_access){0};
    cpus_find("online", &access->cpus);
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
    return 0;
}

int perf_explain_attach(pid_t pid, struct error *err)
{
    if (errno == EMFILE || errno == ENFILE)
        return error_set(
            err, "too many open files: each CPU takes a few, and may do so for each thread; "
                 "raise the limit (ulimit -n)");
    if (errno != EACCES && errno != EPERM)
        return error_set(err, "cannot record process %d: perf_event_open failed: %m", pid);
    return error_set(err, "no permission to record process %d: %s", pid,
                     diagnosis_text(diagnose_target(pid, errno, TARGET_USE_PERF)).text);
}
