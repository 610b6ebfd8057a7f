/* An LD_PRELOAD mock of a kernel with Intel PT, after arch/x86/events/intel/pt.c and
 * kernel/events/. A dummy event stands behind each trace, so permissions, dead threads, locked
 * memory and context switches are the real kernel's. The programs that the caller starts do not
 * inherit it. $MOCK_PT is a folder:
 *
 *   pmu/, cpuinfo, kcore, kallsyms   stand in for the kernel's files; the last two may be absent
 *   thread-TID, cpu-N   exist while that trace runs. What a workload appends is what the CPU wrote:
 *                       it reaches the ring, and aux_head moves, when the event is disabled
 *   running             "PID TID" of who has each CPU when its trace first starts; else the caller
 *   busy                if it exists, another program has a trace of the other kind
 *   vmx                 if it exists, a hypervisor obstructs the trace
 *   log                 gets each event's attributes, as a line of JSON */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define PMU_FOLDER "/sys/bus/event_source/devices/intel_pt"
#define PMU_TYPE 77
#define PAGE 4096ul
#define LIMIT 4096

#define REAL(name) ((typeof(&name))dlsym(RTLD_NEXT, #name))

#define BIT(n) (1ull << (n))
#define FIELD(config, shift) ((config) >> (shift)&15)
#define PASSTHROUGH BIT(0)
#define BRANCH BIT(13)
#define NEEDS_MTC (BIT(9) | 15ull << 14)
#define NEEDS_PSB_CYC (BIT(1) | 15ull << 19 | 15ull << 24)
#define KNOWN (PASSTHROUGH | BIT(10) | BIT(11) | BRANCH | NEEDS_MTC | NEEDS_PSB_CYC)

struct event {
    bool is_open, is_enabled, is_tracing, has_started;
    pid_t tid; /* -1 for a CPU's. */
    int cpu;
    struct perf_event_attr attr;
    struct perf_event_mmap_page *page;
    uint8_t *aux, *aux_view;
    size_t data_size, aux_size, head;
    void *charges[2]; /* Real rings, which count against the limit on locked memory. */
};

static char folder[PATH_MAX / 2];
static struct event events[LIMIT]; /* By descriptor. */
static pid_t owner;

__attribute__((constructor)) static void start(void)
{
    snprintf(folder, sizeof folder, "%s", getenv("MOCK_PT"));
    unsetenv("LD_PRELOAD");
    owner = getpid();
}

struct path {
    char text[PATH_MAX];
};

__attribute__((format(printf, 1, 2))) static struct path in_folder(const char *format, ...)
{
    struct path path;
    int length = sprintf(path.text, "%s/", folder);
    va_list list;
    va_start(list, format);
    vsnprintf(path.text + length, sizeof path.text - (size_t)length, format, list);
    va_end(list);
    return path;
}

static bool exists(struct path path)
{
    return access(path.text, F_OK) == 0;
}

static struct path redirect(const char *wanted)
{
    if (strncmp(wanted, PMU_FOLDER, strlen(PMU_FOLDER)) == 0)
        return in_folder("pmu%s", wanted + strlen(PMU_FOLDER));
    if (strcmp(wanted, "/proc/cpuinfo") == 0 || strcmp(wanted, "/proc/kcore") == 0 ||
        (strcmp(wanted, "/proc/kallsyms") == 0 && exists(in_folder("kallsyms"))))
        return in_folder("%s", wanted + strlen("/proc/"));
    struct path same;
    snprintf(same.text, sizeof same.text, "%s", wanted);
    return same;
}

int open(const char *path, int flags, ...)
{
    va_list list;
    va_start(list, flags);
    mode_t mode = va_arg(list, mode_t);
    va_end(list);
    return openat(AT_FDCWD, redirect(path).text, flags, mode);
}

int open64(const char *path, int flags, ...) __attribute__((alias("open")));

int __open_2(const char *path, int flags)
{
    return open(path, flags, 0);
}

int __open64_2(const char *path, int flags) __attribute__((alias("__open_2")));

FILE *fopen(const char *path, const char *mode)
{
    return REAL(fopen)(redirect(path).text, mode);
}

FILE *fopen64(const char *path, const char *mode) __attribute__((alias("fopen")));

static unsigned capability(const char *name)
{
    unsigned value = 0;
    FILE *file = fopen(in_folder("pmu/caps/%s", name).text, "re");
    if (file && fscanf(file, "%x", &value) != 1)
        abort();
    if (file)
        fclose(file);
    return value;
}

static bool is_listed(const char *name, uint64_t value)
{
    return capability(name) >> value & 1;
}

/* pt_event_valid() */
static bool is_valid(uint64_t config)
{
    uint64_t psb = FIELD(config, 24), threshold = FIELD(config, 19);
    if (config & ~KNOWN || (config & BRANCH && !(config & PASSTHROUGH)))
        return false;
    if (config & NEEDS_PSB_CYC &&
        (!capability("psb_cyc") || (psb && !is_listed("psb_periods", psb)) ||
         (threshold && !is_listed("cycle_thresholds", threshold))))
        return false;
    return !(config & NEEDS_MTC) ||
           (capability("mtc") && is_listed("mtc_periods", FIELD(config, 14)));
}

/* exclusive_event_init() and exclusive_event_installable() */
static bool is_taken(pid_t tid, int cpu)
{
    for (const struct event *other = events; other < events + LIMIT; other++)
        if (other->is_open &&
            ((other->tid < 0) != (tid < 0) ||
             (other->tid == tid && (other->cpu == cpu || other->cpu < 0 || cpu < 0))))
            return true;
    return exists(in_folder("busy"));
}

static void log_event(const struct event *event, bool is_cgroup)
{
    FILE *log = fopen(in_folder("log").text, "ae");
    fprintf(log, "{\"tid\":%d,\"cpu\":%d,\"cgroup\":%d,\"config\":%llu,\"exclude_kernel\":%d}\n",
            event->tid, event->cpu, is_cgroup, event->attr.config, event->attr.exclude_kernel);
    fclose(log);
}

static long open_trace(const struct perf_event_attr *given, const long *args)
{
    /* The caller's headers may be of another version, with a struct of another size. */
    struct perf_event_attr asked = {0};
    memcpy(&asked, given, given->size < sizeof asked ? given->size : sizeof asked);
    bool is_cgroup = args[4] & PERF_FLAG_PID_CGROUP;
    pid_t tid = is_cgroup ? -1 : (pid_t)args[1] ?: gettid();
    int cpu = (int)args[2];
    /* perf_event_set_clock(): this PMU writes from NMIs. */
    if (!is_valid(asked.config) || (asked.use_clockid && asked.clockid != CLOCK_MONOTONIC &&
                                    asked.clockid != CLOCK_MONOTONIC_RAW))
        return errno = EINVAL, -1;
    struct perf_event_attr attr = asked;
    attr.size = sizeof attr;
    attr.type = PERF_TYPE_SOFTWARE;
    attr.config = PERF_COUNT_SW_DUMMY;
    long fd = REAL(syscall)(SYS_perf_event_open, &attr, args[1], args[2], args[3], args[4]);
    if (fd < 0)
        return fd;
    if (fd >= LIMIT || is_taken(tid, cpu))
        return close((int)fd), errno = fd >= LIMIT ? EMFILE : EBUSY, -1;
    events[fd] = (struct event){.is_open = true,
                                .is_enabled = !asked.disabled || asked.enable_on_exec,
                                .tid = tid,
                                .cpu = cpu,
                                .attr = asked};
    log_event(&events[fd], is_cgroup);
    return fd;
}

long syscall(long number, ...)
{
    long args[6];
    va_list list;
    va_start(list, number);
    for (int i = 0; i < 6; i++)
        args[i] = va_arg(list, long);
    va_end(list);
    const struct perf_event_attr *attr = (const struct perf_event_attr *)args[0];
    if (number == SYS_perf_event_open && attr && attr->type == PMU_TYPE)
        return open_trace(attr, args);
    return REAL(syscall)(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}

static struct event *event_of(int fd)
{
    return fd >= 0 && fd < LIMIT && events[fd].is_open && getpid() == owner ? &events[fd] : NULL;
}

static struct path feed_of(const struct event *event)
{
    return event->tid < 0 ? in_folder("cpu-%d", event->cpu) : in_folder("thread-%d", event->tid);
}

/* With no sample id after it. One that finds no room is dropped. */
static void put_record(struct event *event, uint32_t type, const uint64_t *words, size_t count)
{
    struct perf_event_mmap_page *page = event->page;
    size_t size = 8 * (1 + count);
    if (page->data_head + size - page->data_tail > event->data_size)
        return;
    for (size_t i = 0; i <= count; i++)
        *(uint64_t *)((char *)page + PAGE + (page->data_head + 8 * i) % event->data_size) =
            i ? words[i - 1] : (uint64_t)size << 48 | type;
    page->data_head += size;
}

/* perf_log_itrace_start() */
static void announce_start(struct event *event)
{
    unsigned pid = (unsigned)getpid(), tid = (unsigned)gettid();
    FILE *file = fopen(in_folder("running").text, "re");
    if (file && fscanf(file, "%u %u", &pid, &tid) != 2)
        abort();
    if (file)
        fclose(file);
    put_record(event, PERF_RECORD_ITRACE_START, &(uint64_t){(uint64_t)tid << 32 | pid}, 1);
    event->has_started = true;
}

/* pt_event_start(), which fails without a ring. */
static void start_tracing(struct event *event)
{
    if (event->is_tracing || !event->aux)
        return;
    if (!event->has_started)
        announce_start(event);
    close(open(feed_of(event).text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
    event->is_tracing = true;
}

/* pt_event_stop(): in a ring that is overwritten, the head is an offset. */
static void stop_tracing(struct event *event)
{
    if (!event->is_tracing)
        return;
    event->is_tracing = false;
    int fd = open(feed_of(event).text, O_RDONLY | O_CLOEXEC);
    unlink(feed_of(event).text);
    for (ssize_t size;
         (size = read(fd, event->aux + event->head, event->aux_size - event->head)) > 0;)
        event->head = (event->head + (size_t)size) % event->aux_size;
    close(fd);
    uint64_t flags =
        PERF_AUX_FLAG_OVERWRITE | (exists(in_folder("vmx")) ? PERF_AUX_FLAG_PARTIAL : 0);
    put_record(event, PERF_RECORD_AUX, (uint64_t[]){event->head, event->aux_size, flags}, 3);
    event->page->aux_head = event->head;
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list list;
    va_start(list, request);
    void *argument = va_arg(list, void *);
    va_end(list);
    int result = REAL(ioctl)(fd, request, argument);
    struct event *event = result == 0 ? event_of(fd) : NULL;
    if (event && request == PERF_EVENT_IOC_ENABLE && !event->is_enabled) {
        event->is_enabled = true;
        start_tracing(event);
    } else if (event && request == PERF_EVENT_IOC_DISABLE) {
        event->is_enabled = false;
        stop_tracing(event);
    }
    return result;
}

static void *map(size_t size, int protection, int flags, int fd)
{
    return (void *)REAL(syscall)(SYS_mmap, NULL, size, protection, flags, fd, 0);
}

static void *map_data(struct event *event, int fd, size_t size, int protection, int flags)
{
    void *real = map(size, protection, flags, fd);
    if (real == MAP_FAILED)
        return real;
    event->charges[0] = real;
    event->data_size = size - PAGE;
    event->page = map(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    event->page->data_offset = PAGE;
    event->page->data_size = event->data_size;
    return event->page;
}

static void *charge(size_t size)
{
    struct perf_event_attr attr = {.size = sizeof attr,
                                   .type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .disabled = true,
                                   .exclude_kernel = true};
    int fd = (int)REAL(syscall)(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    void *ring = map(PAGE + size, PROT_READ, MAP_SHARED, fd);
    int cause = errno;
    close(fd);
    errno = cause;
    return ring;
}

/* perf_mmap() */
static void *map_aux(struct event *event, size_t size, int protection, int flags, off_t offset)
{
    if (!event->page || event->aux || !(flags & MAP_SHARED) ||
        event->page->aux_offset < event->data_size + PAGE ||
        event->page->aux_offset != (uint64_t)offset || event->page->aux_size != size ||
        size < PAGE || size & (size - 1))
        return errno = EINVAL, MAP_FAILED;
    if (protection & PROT_WRITE)
        abort(); /* That would be a ring that stops when it is full, which is not mocked. */
    void *real = charge(size);
    if (real == MAP_FAILED)
        return real;
    event->charges[1] = real;
    int memory = memfd_create("aux", MFD_CLOEXEC);
    if (ftruncate(memory, (off_t)size) < 0)
        abort();
    event->aux = map(size, PROT_READ | PROT_WRITE, MAP_SHARED, memory);
    event->aux_view = map(size, PROT_READ, MAP_SHARED, memory);
    event->aux_size = size;
    close(memory);
    /* A thread's event is tried again when the thread next gets a CPU. A CPU's never is. */
    if (event->is_enabled && event->tid >= 0)
        start_tracing(event);
    return event->aux_view;
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    struct event *event = flags & MAP_ANONYMOUS ? NULL : event_of(fd);
    if (!event)
        return (void *)REAL(syscall)(SYS_mmap, address, size, protection, flags, fd, offset);
    return offset ? map_aux(event, size, protection, flags, offset)
                  : map_data(event, fd, size, protection, flags);
}

void *mmap64(void *address, size_t size, int protection, int flags, int fd, off64_t offset)
    __attribute__((alias("mmap")));

int close(int fd)
{
    struct event *event = event_of(fd);
    if (event && event->is_tracing)
        unlink(feed_of(event).text);
    if (event && event->aux) {
        munmap(event->aux, event->aux_size);
        munmap(event->charges[1], PAGE + event->aux_size);
    }
    if (event && event->page)
        munmap(event->charges[0], PAGE + event->data_size);
    if (event)
        event->is_open = false;
    return REAL(close)(fd);
}
