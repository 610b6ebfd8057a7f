/* An LD_PRELOAD mock of the i915 driver's perf interface, with the kernel's rules.
 *
 * $MOCK_I915 is a folder that stands in for /sys, /dev and /proc/sys (harness/i915.py makes it),
 * and takes IGT's default FIFO. Configurations are folders there, as in sysfs, and calls go to
 * `log`.
 *
 * The GPU runs at 600 MHz, and A0, which is its busy time, at half that. Counter k of any other, in
 * the order A, B, C, runs at (k + 1) / 64 of the clock. They all start just below their wrap. At
 * each multiple of 20 ms on CLOCK_MONOTONIC the context moves on through 1, 2, 3 and none.
 *
 * More variables, each after MOCK_I915_:
 *   GEN, FORMAT, HZ, OA_HZ   the device; OA_HZ may differ from the timestamp register's rate
 *   DRIVER                   its name
 *   USER                     act as for a user without CAP_PERFMON
 *   NO_PERF                  act as a kernel that runs the GPU but not its OA unit
 *   START, PPM               the register's first value, and how fast it runs
 *   SKEW                     ticks by which the reports are ahead of the register
 *   SILENT                   give no reports
 *   NOISE                    make the other counters uneven
 *   WIDE                     make the 40-bit ones, other than A0, run 2^16 times as fast
 *   LOSE, OVERFLOW, EIO      the number of the report at which that happens
 *   EINTR                    interrupt every other read */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libdrm/i915_drm.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#define NEXT(name) ((typeof(&name))dlsym(RTLD_NEXT, #name))
#define SECOND 1000000000
#define CLOCK_HZ 600000000
#define CONTEXT_NS 20000000
#define BUFFER_REPORTS 65536
#define RECORD_SIZE 264
#define METRICS "/sys/dev/char/226:1/metrics"

static int drm_fd = -1, stream_fd = -1, lock_fd = -1;
static uint64_t origin_ns, hz, oa_hz, start_ticks, gen, format, noise, wide, skew, lose, overflow,
    eio;
static double ticks_per_ns;

static struct {
    uint64_t period, timer_ticks, switch_ns; /* The last two are of the next report of each kind. */
    uint64_t seen_ticks, count, restarts, reads;
} stream;

static uint64_t setting(const char *name, uint64_t fallback)
{
    char variable[40];
    snprintf(variable, sizeof variable, "MOCK_I915_%s", name);
    return getenv(variable) ? strtoull(getenv(variable), NULL, 0) : fallback;
}

static const char *moved(const char *path, char *room)
{
    static const char *const prefixes[] = {"/sys/class/drm/", "/sys/dev/char/226:", "/dev/dri/",
                                           "/proc/sys/dev/i915/", "/tmp/.i915-perf-record"};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++) {
        if (strncmp(path, prefixes[i], strlen(prefixes[i])) == 0) {
            snprintf(room, PATH_MAX, "%s%s", getenv("MOCK_I915"), path);
            return room;
        }
    }
    return path;
}

#define MOVED(path) moved(path, (char[PATH_MAX]){0})

static FILE *open_own(const char *mode, const char *name, const char *more)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s%s", getenv("MOCK_I915"), name, more);
    return fopen(path, mode);
}

static uint64_t number_in(const char *name, const char *more)
{
    char text[32] = "";
    FILE *file = open_own("re", name, more);
    if (file) {
        (void)!fgets(text, sizeof text, file);
        fclose(file);
    }
    return strtoull(text, NULL, 0);
}

static void note(const char *text, ...)
{
    FILE *log = open_own("ae", "log", "");
    va_list args;
    va_start(args, text);
    vfprintf(log, text, args);
    va_end(args);
    fclose(log);
}

static int fail(int error)
{
    errno = error;
    return -1;
}

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

/* The OA unit's ticks. Time starts with the first look at it, so that START is met. */
static uint64_t ticks_at(uint64_t time_ns)
{
    origin_ns = origin_ns ?: time_ns;
    return start_ticks + (uint64_t)((double)(time_ns - origin_ns) * ticks_per_ns);
}

static void power_on(void)
{
    gen = setting("GEN", 9);
    format = setting("FORMAT", I915_OA_FORMAT_A32u40_A4u32_B8_C8);
    hz = setting("HZ", 12000000);
    oa_hz = setting("OA_HZ", hz);
    start_ticks = setting("START", 1000000) * (oa_hz / hz);
    ticks_per_ns = (double)oa_hz / SECOND * (1 + (double)setting("PPM", 0) / 1e6);
    noise = setting("NOISE", 0);
    wide = setting("WIDE", 0);
    skew = setting("SKEW", 0);
    lose = setting("LOSE", 0);
    overflow = setting("OVERFLOW", 0);
    eio = setting("EIO", UINT64_MAX);
}

int open64(const char *path, int flags, ...)
{
    va_list args;
    va_start(args, flags);
    mode_t mode = va_arg(args, mode_t);
    va_end(args);
    int fd = NEXT(open64)(MOVED(path), flags, mode);
    if (fd >= 0 && strncmp(path, "/dev/dri/", 9) == 0) {
        drm_fd = fd;
        power_on();
    }
    return fd;
}

FILE *fopen64(const char *path, const char *mode)
{
    return NEXT(fopen64)(MOVED(path), mode);
}

int mkfifo(const char *path, mode_t mode)
{
    return NEXT(mkfifo)(MOVED(path), mode);
}

int unlink(const char *path)
{
    return NEXT(unlink)(MOVED(path));
}

int fstat64(int fd, struct stat64 *status)
{
    int result = NEXT(fstat64)(fd, status);
    if (result == 0 && fd == drm_fd) {
        status->st_mode = S_IFCHR | 0666;
        status->st_rdev = makedev(226, 128);
    }
    return result;
}

int close(int fd)
{
    if (fd == stream_fd) {
        NEXT(close)(lock_fd);
        stream_fd = -1;
    }
    drm_fd = fd == drm_fd ? -1 : drm_fd;
    return NEXT(close)(fd);
}

static bool is_denied(void)
{
    return setting("USER", 0) && number_in("proc/sys/dev/i915/perf_stream_paranoid", "");
}

static int get_parameter(struct drm_i915_getparam *request)
{
    const uint64_t values[][2] = {
        {I915_PARAM_CHIPSET_ID, number_in("sys/class/drm/renderD128/device/device", "")},
        {I915_PARAM_REVISION, 2},
        {I915_PARAM_CS_TIMESTAMP_FREQUENCY, hz},
        {I915_PARAM_PERF_REVISION, 5},
        {57, oa_hz}};
    for (size_t i = 0; i < sizeof values / sizeof *values; i++) {
        if (values[i][0] == (uint64_t)request->param) {
            *request->value = (int)values[i][1];
            return 0;
        }
    }
    return fail(EINVAL);
}

/* One slice: three subslices of eight EUs, or from Gen12 on, six of sixteen. One EU is fused off.
 */
static int query(struct drm_i915_query *request)
{
    struct drm_i915_query_item *item = (void *)(uintptr_t)request->items_ptr;
    int subslices = gen < 12 ? 3 : 6, stride = gen < 12 ? 1 : 2;
    struct drm_i915_query_topology_info info = {0, 1, subslices, 8 * stride, 1, 1, 2, stride};
    int size = (int)sizeof info + 2 + subslices * stride;
    if (item->query_id != DRM_I915_QUERY_TOPOLOGY_INFO || (item->length && item->length < size)) {
        item->length = -EINVAL;
        return 0;
    }
    if (item->length) {
        uint8_t *out = (void *)(uintptr_t)item->data_ptr;
        memset(out, 0xff, (size_t)size);
        memcpy(out, &info, sizeof info);
        out[sizeof info] = 1;
        out[sizeof info + 1] = (uint8_t)((1 << subslices) - 1);
        out[size - 1] = 0x7f;
    }
    item->length = size;
    return 0;
}

static uint32_t checksum(uint64_t pointer, uint32_t count)
{
    const uint32_t *words = (void *)(uintptr_t)pointer;
    uint32_t sum = count;
    for (uint32_t i = 0; i < 2 * count; i++)
        sum = sum * 31 + words[i];
    return sum;
}

/* Each configuration has a link, named by its id, to its folder. */
static const char *link_of(uint64_t id, char *room)
{
    snprintf(room, PATH_MAX, "%s/ids/%lu", getenv("MOCK_I915"), id);
    return room;
}

static int add_config(const struct drm_i915_perf_oa_config *config)
{
    char name[80], folder[PATH_MAX], link[PATH_MAX];
    if (is_denied())
        return fail(EACCES);
    if (!config->n_mux_regs && !config->n_boolean_regs && !config->n_flex_regs)
        return fail(EINVAL);
    snprintf(name, sizeof name, METRICS "/%.36s", config->uuid);
    if (mkdir(moved(name, folder), 0755) < 0)
        return fail(EADDRINUSE);
    int id = 2;
    while (symlink(folder, link_of((uint64_t)id, link)) < 0)
        id++;
    FILE *file = open_own("we", name, "/id");
    fprintf(file, "%d\n", id);
    fclose(file);
    note("add %.36s %x %x %x\n", config->uuid, checksum(config->mux_regs_ptr, config->n_mux_regs),
         checksum(config->boolean_regs_ptr, config->n_boolean_regs),
         checksum(config->flex_regs_ptr, config->n_flex_regs));
    return id;
}

static int remove_config(uint64_t id)
{
    char link[PATH_MAX], folder[PATH_MAX] = "", file[PATH_MAX + 4];
    if (is_denied())
        return fail(EACCES);
    if (readlink(link_of(id, link), folder, sizeof folder - 1) < 0)
        return fail(ENOENT);
    snprintf(file, sizeof file, "%s/id", folder);
    note("remove %lu\n", id);
    return unlink(file) | rmdir(folder) | unlink(link);
}

static int open_stream(const struct drm_i915_perf_open_param *request)
{
    const uint64_t(*pairs)[2] = (void *)(uintptr_t)request->properties_ptr;
    uint64_t values[DRM_I915_PERF_PROP_POLL_OA_PERIOD + 1] = {[DRM_I915_PERF_PROP_POLL_OA_PERIOD] =
                                                                  5000000};
    for (uint32_t i = 0; i < request->num_properties; i++) {
        if (!pairs[i][0] || pairs[i][0] > DRM_I915_PERF_PROP_POLL_OA_PERIOD)
            return fail(EINVAL);
        values[pairs[i][0]] = pairs[i][1];
    }
    char path[PATH_MAX];
    uint64_t exponent = values[DRM_I915_PERF_PROP_OA_EXPONENT];
    uint64_t poll_ns = values[DRM_I915_PERF_PROP_POLL_OA_PERIOD];
    note("open exponent=%lu poll_ns=%lu\n", exponent, poll_ns);
    if (exponent > 31 || poll_ns < 100000)
        return fail(EINVAL);
    uint64_t max_rate = number_in("proc/sys/dev/i915/oa_max_sample_rate", "");
    if (is_denied() || (setting("USER", 0) && oa_hz / (UINT64_C(2) << exponent) > max_rate))
        return fail(EACCES);
    if (!values[DRM_I915_PERF_PROP_SAMPLE_OA] || values[DRM_I915_PERF_PROP_OA_FORMAT] != format ||
        access(link_of(values[DRM_I915_PERF_PROP_OA_METRICS_SET], path), F_OK) < 0 ||
        request->flags != (I915_PERF_FLAG_FD_CLOEXEC | I915_PERF_FLAG_FD_NONBLOCK))
        return fail(EINVAL);
    lock_fd = open(MOVED("/dev/dri/renderD128"), O_RDONLY | O_CLOEXEC);
    if (flock(lock_fd, LOCK_EX | LOCK_NB) < 0) {
        close(lock_fd);
        return fail(EBUSY);
    }
    uint64_t time_ns = now_ns();
    stream.period = UINT64_C(2) << exponent;
    stream.seen_ticks = ticks_at(time_ns);
    stream.timer_ticks = stream.seen_ticks + stream.period;
    stream.switch_ns = (time_ns / CONTEXT_NS + 1) * CONTEXT_NS;
    struct timespec poll = {(time_t)(poll_ns / SECOND), (long)(poll_ns % SECOND)};
    stream_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    timerfd_settime(stream_fd, 0, &(struct itimerspec){poll, poll}, NULL);
    return stream_fd;
}

int ioctl(int fd, unsigned long request, void *argument)
{
    if (fd != drm_fd)
        return NEXT(ioctl)(fd, request, argument);
    const char *driver = getenv("MOCK_I915_DRIVER") ?: "i915";
    struct drm_version *version = argument;
    struct drm_i915_reg_read *reg = argument;
    if (request == DRM_IOCTL_VERSION) {
        strncpy(version->name, driver, version->name_len);
        version->name_len = strlen(driver);
        return 0;
    }
    if (setting("NO_PERF", 0) &&
        (request == DRM_IOCTL_I915_PERF_ADD_CONFIG ||
         request == DRM_IOCTL_I915_PERF_REMOVE_CONFIG || request == DRM_IOCTL_I915_PERF_OPEN))
        return fail(524); /* ENOTSUPP */
    switch (strcmp(driver, "i915") == 0 ? request : 0) {
    case DRM_IOCTL_I915_GETPARAM:
        return get_parameter(argument);
    case DRM_IOCTL_I915_QUERY:
        return query(argument);
    case DRM_IOCTL_I915_PERF_ADD_CONFIG:
        return add_config(argument);
    case DRM_IOCTL_I915_PERF_REMOVE_CONFIG:
        return remove_config(*(uint64_t *)argument);
    case DRM_IOCTL_I915_PERF_OPEN:
        return open_stream(argument);
    case DRM_IOCTL_I915_REG_READ:
        reg->val = ticks_at(now_ns()) / (oa_hz / hz) & ((UINT64_C(1) << 36) - 1);
        return reg->offset == (0x2358 | I915_REG_READ_8B_WA) ? 0 : fail(EINVAL);
    default:
        return fail(EINVAL);
    }
}

static void put_counters(uint32_t *words, uint64_t clocks)
{
    unsigned a_count = format == 5 ? 45 : format == 12 ? 38 : 36;
    for (unsigned k = 0; k < a_count + 16; k++) {
        bool is_wide = k < 32 && format != 5 && (format != 12 || k >= 28 || (k >= 4 && k < 24));
        uint64_t value = k ? clocks * (k + 1) / 64 : clocks / 2;
        if (noise && k) /* Slower than the counter itself, so that it never runs backwards. */
            value += (uint64_t)labs((long)(clocks / 64 % (15838 * k)) - 7919 * k);
        value = (value << (wide && is_wide && k ? 16 : 0)) - 1000000 - stream.restarts * 123456789;
        unsigned word = format == 5    ? 3 + k
                        : k >= a_count ? 48 + k - a_count
                        : k == 37      ? 46
                                       : 4 + k;
        words[word] = (uint32_t)value;
        if (is_wide)
            ((uint8_t *)(words + 40))[k] = (uint8_t)(value >> 32);
    }
}

static uint64_t next_ticks(void)
{
    uint64_t switch_ticks = format == 5 ? UINT64_MAX : ticks_at(stream.switch_ns);
    return switch_ticks < stream.timer_ticks ? switch_ticks : stream.timer_ticks;
}

/* Whether it was for a context switch. */
static bool pass_report(void)
{
    bool is_switch = next_ticks() != stream.timer_ticks;
    stream.switch_ns += is_switch ? CONTEXT_NS : 0;
    stream.timer_ticks += is_switch ? 0 : stream.period;
    stream.count++;
    return is_switch;
}

static size_t put_header(uint8_t *out, uint32_t type, uint16_t size)
{
    memcpy(out, &(struct drm_i915_perf_record_header){type, 0, size}, 8);
    return size;
}

static size_t put_report(uint8_t *out)
{
    uint32_t words[64] = {0};
    uint64_t ticks = next_ticks();
    uint64_t clocks = (ticks - start_ticks) * (CLOCK_HZ / 100000) / (oa_hz / 100000);
    bool is_switch = pass_report();
    uint32_t context = (uint32_t)((stream.switch_ns / CONTEXT_NS - 1) % 4);
    /* From DG2 on, only a switch has the valid bit, and the kernel leaves an idle GPU's id alone.
     */
    bool is_valid = context && (is_switch || format != 12);
    words[0] = 1u << (is_switch ? 22 : 19) | (is_valid ? 1u << (gen == 8 ? 25 : 16) : 0);
    words[1] = (uint32_t)(ticks + skew);
    words[2] = context ?: format == 12 ? 3 : gen < 12 ? 77 : UINT32_MAX;
    words[3] = (uint32_t)(clocks - 1000000 - stream.restarts * 123456789);
    put_counters(words, clocks);
    memcpy(out + 8, words, sizeof words);
    return put_header(out, DRM_I915_PERF_RECORD_SAMPLE, RECORD_SIZE);
}

ssize_t read(int fd, void *buffer, size_t size)
{
    static typeof(&read) kernel;
    kernel = kernel ?: NEXT(read);
    if (fd != stream_fd)
        return kernel(fd, buffer, size);
    if (stream.reads++ == 0)
        note("read %zu\n", size);
    if (stream.reads % 2 && setting("EINTR", 0))
        return fail(EINTR);
    if (stream.count >= eio)
        return fail(EIO);
    uint64_t expirations;
    if (kernel(fd, &expirations, sizeof expirations) > 0 && !setting("SILENT", 0))
        stream.seen_ticks = ticks_at(now_ns());
    uint8_t *out = buffer;
    size_t used = 0;
    while (next_ticks() < stream.seen_ticks && stream.count < eio) {
        if (size - used < RECORD_SIZE)
            return used ? (ssize_t)used : fail(ENOSPC);
        bool is_full = (stream.seen_ticks - next_ticks()) / stream.period > BUFFER_REPORTS;
        if (is_full || (overflow && stream.count == overflow)) {
            for (int i = 0; is_full ? next_ticks() < stream.seen_ticks : i < 50; i++)
                pass_report();
            stream.restarts++;
            used += put_header(out + used, DRM_I915_PERF_RECORD_OA_BUFFER_LOST, 8);
        } else if (lose && stream.count == lose) {
            pass_report();
            used += put_header(out + used, DRM_I915_PERF_RECORD_OA_REPORT_LOST, 8);
        } else {
            used += put_report(out + used);
        }
    }
    return used ? (ssize_t)used : fail(EAGAIN);
}
