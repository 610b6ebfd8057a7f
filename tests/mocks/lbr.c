/* An LD_PRELOAD mock of a kernel whose CPU has four counters, precision up to 2, and a branch
 * record of eight calls. cpu-clock stands in for every hardware event.
 *
 * The caller maps a copy of each ring, which is brought up to date whenever it reads the clock,
 * polls or calls ioctl. On the way, a sample's chain of frame pointers is taken out and becomes
 * its branches. That needs a workload with frame pointers and functions aligned to 1 KiB. The
 * newest branch is mispredicted, and branch i took 10 + i cycles and has the counters 1 + i.
 *
 * $MOCK_LOG     a file that gets the attributes of each hardware event, as a line of JSON
 * $MOCK_GUEST   if set, every sample is marked as taken in a guest
 * $MOCK_NO_LBR  if set, there is no branch record
 * $MOCK_ADAPTS  if set, a frequency's period starts at an eighth and grows to five times its due
 * $MOCK_NO_TYPE if set, a generic event cannot name its PMU, as on Arm before Linux 6.6 */
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <pthread.h>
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

#define COUNTERS 4
#define DEPTH 8
#define CALL_SIZE 5
#define FUNCTION_ALIGNMENT 1024
#define BRANCH_COUNTERS (1u << 19)
#define LIMIT 4096
#define TICKS_PER_SAMPLE 8

#define REAL(name) ((typeof(&name))dlsym(RTLD_NEXT, #name))

struct ring {
    struct perf_event_mmap_page *real, *copy;
    size_t size; /* With the control page. */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t owner;
static struct ring rings[LIMIT];
static struct {
    uint64_t id;
    struct perf_event_attr asked;
} events[LIMIT];
static size_t ring_count, event_count;
static unsigned group_sizes[LIMIT]; /* By the leader's descriptor. */

static void log_event(const struct perf_event_attr *a, int cpu, bool is_member)
{
    FILE *log = getenv("MOCK_LOG") ? fopen(getenv("MOCK_LOG"), "a") : NULL;
    if (!log)
        return;
    fprintf(log,
            "{\"type\":%u,\"config\":%llu,\"config1\":%llu,\"freq\":%d,\"period\":%llu,"
            "\"exclude_user\":%d,\"exclude_kernel\":%d,\"exclude_idle\":%d,\"exclude_host\":%d,"
            "\"exclude_guest\":%d,\"precise\":%d,\"pinned\":%d,\"branches\":%llu,\"member\":%d,"
            "\"cpu\":%d}\n",
            a->type, a->config, a->config1, a->freq, a->sample_period, a->exclude_user,
            a->exclude_kernel, a->exclude_idle, a->exclude_host, a->exclude_guest, a->precise_ip,
            a->pinned, a->branch_sample_type, is_member, cpu);
    fclose(log);
}

static long open_hardware(const struct perf_event_attr *given, const long *args)
{
    /* The caller's headers may be of another version, with a struct of another size. */
    struct perf_event_attr asked = {0};
    memcpy(&asked, given, given->size < sizeof asked ? given->size : sizeof asked);
    int leader = (int)args[3];
    if (asked.precise_ip > 2 || (asked.branch_sample_type && getenv("MOCK_NO_LBR")))
        return errno = EOPNOTSUPP, -1;
    if (asked.type == PERF_TYPE_HARDWARE && asked.config >> 32 && getenv("MOCK_NO_TYPE"))
        return errno = ENOENT, -1;
    if (leader >= LIMIT || (leader >= 0 && group_sizes[leader] == COUNTERS))
        return errno = EINVAL, -1;

    struct perf_event_attr attr = asked;
    attr.size = sizeof attr;
    attr.type = PERF_TYPE_SOFTWARE;
    attr.config = PERF_COUNT_SW_CPU_CLOCK;
    attr.config1 = attr.config2 = attr.branch_sample_type = 0;
    if (attr.freq && getenv("MOCK_ADAPTS"))
        attr.sample_freq *= TICKS_PER_SAMPLE;
    attr.precise_ip = attr.exclude_callchain_user = 0;
    attr.sample_type = (attr.sample_type & ~PERF_SAMPLE_BRANCH_STACK) | PERF_SAMPLE_CALLCHAIN;
    long fd = REAL(syscall)(SYS_perf_event_open, &attr, args[1], args[2], args[3], args[4]);
    if (fd < 0 || fd >= LIMIT)
        return fd;
    group_sizes[fd] = 1;
    if (leader >= 0)
        group_sizes[leader]++;
    log_event(&asked, (int)args[2], leader >= 0);
    pthread_mutex_lock(&lock);
    events[event_count].asked = asked;
    REAL(ioctl)((int)fd, PERF_EVENT_IOC_ID, &events[event_count].id);
    event_count += event_count < LIMIT - 1;
    pthread_mutex_unlock(&lock);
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
    if (number == SYS_perf_event_open &&
        (attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE ||
         attr->type == PERF_TYPE_RAW))
        return open_hardware(attr, args);
    return REAL(syscall)(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}

static const struct perf_event_attr *attr_of(const uint64_t *sample)
{
    /* A caller that does not ask which event a sample is of has only one. */
    for (size_t i = event_count; i--;)
        if (events[i].id == sample[1] ||
            (i == event_count - 1 && !(events[i].asked.sample_type & PERF_SAMPLE_IDENTIFIER)))
            return &events[i].asked;
    return NULL;
}

/* `user` is where the thread is, and then `calls` return addresses. */
static uint64_t *put_branches(uint64_t *out, uint64_t kinds, const uint64_t *user, uint64_t calls)
{
    uint64_t count = calls < DEPTH ? calls : DEPTH;
    *out++ = count;
    if (kinds & PERF_SAMPLE_BRANCH_HW_INDEX)
        *out++ = calls % DEPTH;
    for (uint64_t i = 0; i < count; i++) {
        struct perf_branch_entry entry = {.from = user[i + 1] - CALL_SIZE,
                                          .to = user[i] / FUNCTION_ALIGNMENT * FUNCTION_ALIGNMENT};
        if (!(kinds & PERF_SAMPLE_BRANCH_NO_FLAGS)) {
            entry.mispred = i == 0;
            entry.predicted = i != 0;
            entry.cycles = 10 + i;
        }
        out = mempcpy(out, &entry, sizeof entry);
    }
    for (uint64_t i = 0; kinds & BRANCH_COUNTERS && i < count; i++)
        *out++ = 1 + i;
    return out;
}

/* Joins ever more of the clock's samples into one, for a CPU of 3 GHz. False until one is due. */
static bool adapt(uint64_t *period)
{
    static uint64_t ticks, waiting, cycles;
    cycles += 3 * *period;
    if (++waiting <= ++ticks / 16 && waiting < 5 * TICKS_PER_SAMPLE)
        return false;
    *period = cycles;
    waiting = cycles = 0;
    return true;
}

static size_t rewrite(const uint64_t *in, uint64_t *start)
{
    struct perf_event_header header;
    memcpy(&header, in, sizeof header);
    memcpy(start, in, header.size);
    const struct perf_event_attr *asked = header.type == PERF_RECORD_SAMPLE ? attr_of(in) : NULL;
    if (!asked)
        return header.size;
    uint64_t single_words = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                            PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_ID |
                            PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD;
    size_t before = 1 + (size_t)__builtin_popcountll(asked->sample_type & single_words);
    if (asked->freq && getenv("MOCK_ADAPTS") && !adapt(&start[before - 1]))
        return 0;
    const uint64_t *chain = in + before + 1, *rest = chain + in[before], *user = chain;
    while (user < rest && *user++ != (uint64_t)PERF_CONTEXT_USER)
        continue;

    uint64_t *out = start + before;
    if (asked->sample_type & PERF_SAMPLE_CALLCHAIN) {
        uint64_t kept = user == rest ? in[before] : (uint64_t)(user - chain) + 1;
        kept -= user < rest && asked->exclude_callchain_user ? 2 : 0;
        *out++ = kept;
        out += kept;
    }
    if (asked->sample_type & PERF_SAMPLE_BRANCH_STACK)
        out = put_branches(out, asked->branch_sample_type, user,
                           user < rest ? (uint64_t)(rest - user) - 1 : 0);
    out = mempcpy(out, rest, header.size - (size_t)(rest - in) * 8);
    header.size = (uint16_t)((out - start) * 8);
    if (getenv("MOCK_GUEST") && !asked->exclude_guest)
        header.misc = (header.misc & ~PERF_RECORD_MISC_CPUMODE_MASK) | PERF_RECORD_MISC_GUEST_USER;
    memcpy(start, &header, sizeof header);
    return header.size;
}

static uint64_t *word_at(struct perf_event_mmap_page *page, uint64_t position)
{
    return (uint64_t *)((char *)page + page->data_offset + position % page->data_size);
}

static void copy_records(struct ring *ring)
{
    static uint64_t in[8192], out[8192 + 8 * DEPTH];
    uint64_t head = __atomic_load_n(&ring->real->data_head, __ATOMIC_ACQUIRE);
    while (ring->real->data_tail < head) {
        uint64_t from = ring->real->data_tail, to = ring->copy->data_head;
        size_t size = ((struct perf_event_header *)word_at(ring->real, from))->size;
        for (size_t i = 0; i < size / 8; i++)
            in[i] = *word_at(ring->real, from + 8 * i);
        size_t new_size = rewrite(in, out);
        if (to + new_size - __atomic_load_n(&ring->copy->data_tail, __ATOMIC_ACQUIRE) >
            ring->copy->data_size)
            return;
        for (size_t i = 0; i < new_size / 8; i++)
            *word_at(ring->copy, to + 8 * i) = out[i];
        __atomic_store_n(&ring->copy->data_head, to + new_size, __ATOMIC_RELEASE);
        __atomic_store_n(&ring->real->data_tail, from + size, __ATOMIC_RELEASE);
    }
}

/* Passes on the result of the call that it follows. A forked child has no rings. */
static int catch_up(int result)
{
    int cause = errno;
    if (owner && owner == getpid()) {
        pthread_mutex_lock(&lock);
        for (size_t i = 0; i < ring_count; i++)
            copy_records(&rings[i]);
        pthread_mutex_unlock(&lock);
    }
    errno = cause;
    return result;
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    static typeof(&clock_gettime) real;
    real = real ?: REAL(clock_gettime);
    return catch_up(real(clock, time));
}

int poll(struct pollfd *fds, nfds_t count, int timeout)
{
    return catch_up(REAL(poll)(fds, count, timeout));
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list list;
    va_start(list, request);
    void *argument = va_arg(list, void *);
    va_end(list);
    return catch_up(REAL(ioctl)(fd, request, argument));
}

static bool is_perf_event(int fd)
{
    char path[64], target[64] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return readlink(path, target, sizeof target - 1) > 0 && strstr(target, "[perf_event]");
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    void *real = (void *)REAL(syscall)(SYS_mmap, address, size, protection, flags, fd, offset);
    if (real == MAP_FAILED || fd < 0 || !(protection & PROT_WRITE) ||
        size <= (size_t)getpagesize() || !is_perf_event(fd))
        return real;
    void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct ring ring = {real, memcpy(copy, real, sizeof *ring.real), size};
    ring.copy->data_head = ring.copy->data_tail = 0;
    pthread_mutex_lock(&lock);
    owner = getpid();
    rings[ring_count++] = ring;
    pthread_mutex_unlock(&lock);
    return copy;
}

void *mmap64(void *address, size_t size, int protection, int flags, int fd, off64_t offset)
{
    return mmap(address, size, protection, flags, fd, offset);
}

int munmap(void *address, size_t size)
{
    if (owner && owner == getpid()) {
        pthread_mutex_lock(&lock);
        for (size_t i = 0; i < ring_count; i++) {
            if (rings[i].copy == address) {
                REAL(syscall)(SYS_munmap, rings[i].real, rings[i].size);
                rings[i] = rings[--ring_count];
            }
        }
        pthread_mutex_unlock(&lock);
    }
    return (int)REAL(syscall)(SYS_munmap, address, size);
}
