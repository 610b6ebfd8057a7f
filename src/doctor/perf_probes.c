#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/hw_breakpoint.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "doctor/probes.h"
#include "source/perf/access.h"
#include "source/perf/events/tracefs.h"
#include "target/cgroups.h"

/* Some virtual machines open an event and never deliver from it. */
#define PATIENCE_MS 3000

/* Buffers smaller than this for each CPU lose samples whenever the recorder is held up. */
#define WANTED_RING MIB

#define DEFAULT_HZ 999

#define PMUS "/sys/bus/event_source/devices/"

static struct perf_event_attr event_attr(uint32_t type, uint64_t config, uint64_t period)
{
    struct perf_event_attr attr = perf_base_attr(&(struct perf_access){0}, CLOCK_MONOTONIC);
    attr.type = type;
    attr.config = config;
    attr.sample_period = period;
    return attr;
}

static struct perf_event_attr dummy_attr(void)
{
    return event_attr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY, 0);
}

static struct diagnosis short_of_locked_memory(void)
{
    return diagnosis_make("memlock", "sudo prlimit --pid $$ --memlock=unlimited",
                          "the limit on locked memory (%s) leaves too little for sample buffers",
                          format_size(memlock_limit()).text);
}

/* `absence` says what the machine lacks, if it does not know the event. */
static struct diagnosis explain(int error, enum perf_use use, const char *absence)
{
    return absence && (error == ENOENT || error == EOPNOTSUPP || error == ENODEV || error == EINVAL)
               ? diagnosis_make("absent", "", "%s", absence)
               : diagnose_perf(error, use);
}

static struct diagnosis await_record(struct perf_event_attr attr, pid_t subject, enum perf_use use,
                                     const char *absence)
{
    attr.exclude_kernel = use == PERF_USE_OWN;
    int fd = perf_open(&attr, subject, -1);
    if (fd < 0)
        return explain(errno, use, absence);
    size_t size = 2 * (size_t)getpagesize();
    struct perf_event_mmap_page *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    if (page == MAP_FAILED)
        return short_of_locked_memory();
    bool has_record = false;
    for (int i = 0; i < PATIENCE_MS && !has_record; i++) {
        usleep(1000);
        has_record = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
    }
    munmap(page, size);
    return has_record ? WORKS
                      : diagnosis_make("silent", "", "the event opens, but delivers nothing");
}

struct diagnosis probe_sampling(pid_t subject)
{
    return await_record(event_attr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, 100 * MICROSECOND),
                        subject, PERF_USE_OWN, NULL);
}

/* The kernel lowers the limit by itself when samples take too long. */
struct diagnosis probe_sample_rate(pid_t subject)
{
    (void)subject;
    long limit = file_read_number("/proc/sys/kernel/perf_event_max_sample_rate", DEFAULT_HZ);
    if (limit >= DEFAULT_HZ)
        return WORKS;
    /* The kernel refuses a new limit while this is 0 or 100. */
    long percent = file_read_number("/proc/sys/kernel/perf_cpu_time_max_percent", 25);
    char fix[128];
    snprintf(fix, sizeof fix, "sudo sysctl %skernel.perf_event_max_sample_rate=100000",
             percent % 100 ? "" : "kernel.perf_cpu_time_max_percent=25 ");
    return diagnosis_make("sample-rate", fix, "kernel.perf_event_max_sample_rate is %ld", limit);
}

struct diagnosis probe_kernel_frames(pid_t subject)
{
    struct perf_event_attr attr = event_attr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES, 1);
    attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
    return await_record(attr, subject, PERF_USE_KERNEL, NULL);
}

/* Where perf is denied no event can be tried, but sysfs shows whether allowing it would help. */
static bool is_denied_and_absent(const char *pattern)
{
    glob_t found;
    if (!perf_try() || access(PMUS "software", F_OK) < 0)
        return false;
    bool is_absent = glob(pattern, GLOB_BRACE | GLOB_NOSORT, NULL, &found) == GLOB_NOMATCH;
    globfree(&found);
    return is_absent;
}

struct diagnosis probe_cycles(pid_t subject)
{
    const char *absence = "this machine shows no PMU, as most virtual ones do not";
    if (is_denied_and_absent(PMUS "{cpu,*/cpus}"))
        return diagnosis_make("absent", "", "%s", absence);
    return await_record(event_attr(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, 100000), subject,
                        PERF_USE_OWN, absence);
}

struct diagnosis probe_branches(pid_t subject)
{
    struct perf_event_attr attr = event_attr(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, 100000);
    attr.sample_type |= PERF_SAMPLE_BRANCH_STACK;
    attr.branch_sample_type = PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_USER;
    const char *absence = "this CPU or its hypervisor offers no branch records (LBR)";
    if (is_denied_and_absent(PMUS "*/caps/branches"))
        return diagnosis_make("absent", "", "%s", absence);
    return await_record(attr, subject, PERF_USE_OWN, absence);
}

struct diagnosis probe_switches(pid_t subject)
{
    struct perf_event_attr attr = dummy_attr();
    attr.context_switch = true;
    return await_record(attr, subject, PERF_USE_OWN, "this kernel has no switch records");
}

struct diagnosis probe_breakpoints(pid_t subject)
{
    struct perf_event_attr attr = event_attr(PERF_TYPE_BREAKPOINT, 0, 1);
    attr.bp_type = HW_BREAKPOINT_X;
    attr.bp_addr = (uintptr_t)subject_function;
    attr.bp_len = BREAKPOINT_LENGTH;
    const char *absence = "this machine has no hardware breakpoints";
    if (is_denied_and_absent(PMUS "breakpoint"))
        return diagnosis_make("absent", "", "%s", absence);
    return await_record(attr, subject, PERF_USE_OWN, absence);
}

struct diagnosis probe_tracepoints(pid_t subject)
{
    int denial = perf_try();
    if (denial)
        return diagnose_perf(denial, PERF_USE_TRACEPOINTS);
    int events = tracefs_open();
    struct tracepoint *tracepoint = events < 0 ? NULL : tracefs_load(events, "sched:sched_switch");
    int cause = errno;
    if (events >= 0)
        close(events);
    if (!tracepoint && (cause == EACCES || cause == EPERM))
        return diagnosis_make("tracefs",
                              geteuid()
                                  ? "sudo rearview record ..."
                                  : "docker run -v /sys/kernel/tracing:/sys/kernel/tracing:ro ...",
                              "tracefs, which describes them, may not be read or mounted");
    if (!tracepoint)
        return diagnosis_make("absent", "", "this kernel has no tracefs, or no tracepoints in it");
    struct perf_event_attr attr = event_attr(PERF_TYPE_TRACEPOINT, tracepoint_id(tracepoint), 1);
    attr.sample_type |= PERF_SAMPLE_RAW;
    tracepoint_free(tracepoint);
    return await_record(attr, subject, PERF_USE_TRACEPOINTS,
                        "this kernel has no tracepoint events");
}

/* The event is never enabled, so nothing is learnt of other processes. */
static int try_opening(struct event_target target, int cpu)
{
    struct perf_event_attr attr = dummy_attr();
    attr.disabled = true;
    int fd = perf_open_on(&attr, target, cpu, -1);
    return fd < 0 ? errno : close(fd);
}

struct diagnosis probe_system_wide(pid_t subject)
{
    (void)subject;
    int error = try_opening((struct event_target){.id = -1}, sched_getcpu());
    return error ? diagnose_perf(error, PERF_USE_CPUS) : WORKS;
}

struct diagnosis probe_cgroups(pid_t subject)
{
    struct diagnosis wide = probe_system_wide(subject);
    char *folder = cgroup_mount();
    int root = folder ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    free(folder);
    if (root < 0) {
        char *fix = must_format("sudo mount -t cgroup2 none /sys/fs/cgroup%s%s",
                                wide.fix[0] ? " && " : "", wide.fix);
        wide = diagnosis_make("absent", fix, "no cgroup file system is mounted");
        free(fix);
    }
    if (wide.cause) {
        file_close(&root);
        return wide;
    }
    int error = try_opening((struct event_target){root, true}, sched_getcpu());
    close(root);
    return error ? explain(error, PERF_USE_CPUS, "this kernel lacks CONFIG_CGROUP_PERF") : WORKS;
}

struct diagnosis probe_locked_memory(pid_t subject)
{
    size_t size = WANTED_RING + (size_t)getpagesize();
    struct diagnosis result = WORKS;
    VEC(void *) rings = {0};
    for (long left = sysconf(_SC_NPROCESSORS_ONLN); left > 0 && !result.cause; left--) {
        struct perf_event_attr attr = dummy_attr();
        int fd = perf_open(&attr, subject, -1);
        if (fd < 0) {
            result = diagnose_perf(errno, PERF_USE_OWN);
            break;
        }
        void *ring = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        close(fd);
        if (ring == MAP_FAILED)
            result = short_of_locked_memory();
        else
            vec_push(&rings, ring);
    }
    vec_each (ring, &rings)
        munmap(*ring, size);
    vec_free(&rings);
    return result;
}

struct diagnosis probe_perf_attach(pid_t tid)
{
    int error = perf_try();
    error = error ?: try_opening((struct event_target){.id = tid}, -1);
    return error ? diagnose_target(tid, error, TARGET_USE_PERF) : WORKS;
}
