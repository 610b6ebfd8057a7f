/* For LD_PRELOAD: plays the kernel of a machine with REPLAY_CPUS CPUs, for `record -p` without
 * privilege. It takes real samples of the target, stops it, and fills each CPU's ring with them.
 * From then on it only gives them new times, REPLAY_HZ times a second on each CPU, whenever the
 * recorder polls; or with 0, as often as there is room. At the end it prints how many it delivered,
 * how many found no room, and in how many seconds. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

#define SECOND UINT64_C(1000000000)
#define PAGE 4096
#define MOST_CPUS 1024
#define MOST_DESCRIPTORS 4096
#define FIRST_TID 5000000 /* Above any real one. */

/* Each record is cut to this size, so that it stays in its place as the ring goes round. */
#define SLOT_SIZE 32768
#define REAL_COUNT 4000
#define REAL_RING_SIZE (4 << 20)

/* The recorder is still reading symbols and CFI until then. */
#define WARM_UP_NS (SECOND / 2)

/* How the recorder's samples begin. */
struct sample {
    struct perf_event_header header;
    uint64_t id;
    uint32_t pid, tid;
    uint64_t time_ns;
    uint32_t cpu, reserved;
    uint64_t period, depth, rest[];
};

static struct ring {
    struct perf_event_mmap_page *control;
    char *data;
    uint64_t size, next_ns;
} rings[MOST_CPUS];

static int cpu_after[MOST_DESCRIPTORS]; /* One more than the CPU of an event that is played. */
static struct perf_event_attr sampled;
static pid_t target;
static char (*reals)[SLOT_SIZE];
static uint64_t began_ns, last_ns, delivered, lost;

static uint64_t setting(const char *name)
{
    return strtoull(getenv(name), NULL, 10);
}

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

int open64(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = va_arg(arguments, mode_t);
    va_end(arguments);
    if (strcmp(path, "/sys/devices/system/cpu/online") &&
        strcmp(path, "/sys/devices/system/cpu/present"))
        return REAL(open64)(path, flags, mode);
    int fd = memfd_create("cpus", MFD_CLOEXEC);
    dprintf(fd, "0-%d\n", (int)setting("REPLAY_CPUS") - 1);
    lseek(fd, 0, SEEK_SET);
    return fd;
}

long syscall(long number, ...)
{
    va_list arguments;
    va_start(arguments, number);
    long a[6];
    for (int i = 0; i < 6; i++)
        a[i] = va_arg(arguments, long);
    va_end(arguments);
    if (number != SYS_perf_event_open)
        return REAL(syscall)(number, a[0], a[1], a[2], a[3], a[4], a[5]);
    const struct perf_event_attr *attr = (void *)a[0];
    if (!attr->exclude_kernel)
        return errno = EACCES, -1;
    if (attr->sample_stack_user && (pid_t)a[1] > 0)
        sampled = *attr, target = (pid_t)a[1];
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    cpu_after[fd] = (int)a[2] + 1;
    return fd;
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (request == PERF_EVENT_IOC_ID)
        *(uint64_t *)argument = 1;
    return _IOC_TYPE(request) == '$' ? 0 : REAL(ioctl)(fd, request, argument);
}

void *mmap64(void *address, size_t size, int protection, int flags, int fd, off64_t offset)
{
    if (fd < 0 || fd >= MOST_DESCRIPTORS || !cpu_after[fd] || !(flags & MAP_SHARED))
        return REAL(mmap64)(address, size, protection, flags, fd, offset);
    char *memory = REAL(mmap64)(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    rings[cpu_after[fd] - 1] = (struct ring){(void *)memory, memory + PAGE, size - PAGE, 0};
    return memory;
}

static void keep_real(char *slot, struct sample *real)
{
    uint64_t *room = &real->rest[real->depth + 1 + __builtin_popcountll(sampled.sample_regs_user)];
    uint64_t *tail = room + 1 + *room / 8;
    size_t tail_size = real->header.size - (size_t)((char *)tail - (char *)real);
    *room -= real->header.size - SLOT_SIZE;
    *tail = *tail < *room ? *tail : *room;
    real->header.size = SLOT_SIZE;
    memcpy(slot, real, SLOT_SIZE - tail_size);
    memcpy(slot + SLOT_SIZE - tail_size, tail, tail_size);
}

static void take_real_samples(void)
{
    struct perf_event_attr attr = sampled;
    attr.inherit = attr.context_switch = attr.task = attr.mmap = attr.mmap2 = attr.comm = 0;
    attr.sample_freq = 5000;
    int fd = (int)REAL(syscall)(SYS_perf_event_open, &attr, target, -1, -1, 0);
    struct perf_event_mmap_page *control =
        REAL(mmap64)(NULL, PAGE + REAL_RING_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (control == MAP_FAILED)
        abort();
    reals = malloc((size_t)REAL_COUNT * SLOT_SIZE);
    struct sample *real = malloc(UINT16_MAX);
    const char *data = (char *)control + PAGE;
    for (int count = 0; count < REAL_COUNT;) {
        if (__atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE) == control->data_tail) {
            if (kill(target, 0) < 0)
                abort();
            usleep(2000);
            continue;
        }
        for (size_t at = 0; at == 0 || at < real->header.size; at += 8)
            memcpy((char *)real + at, data + (control->data_tail + at) % REAL_RING_SIZE, 8);
        __atomic_store_n(&control->data_tail, control->data_tail + real->header.size,
                         __ATOMIC_RELEASE);
        if (real->header.type == PERF_RECORD_SAMPLE && real->header.size > SLOT_SIZE)
            keep_real(reals[count++], real);
    }
    kill(target, SIGSTOP);
    free(real);
}

static void fill_slot(uint32_t cpu, size_t slot)
{
    struct sample *sample = (void *)(rings[cpu].data + slot * SLOT_SIZE);
    memcpy(sample, reals[(cpu * (rings[cpu].size / SLOT_SIZE) + slot) % REAL_COUNT], SLOT_SIZE);
    sample->id = 1;
    sample->tid = FIRST_TID + cpu;
    sample->cpu = cpu;
    sample->period = SECOND / 999;
}

/* Each CPU runs a thread of its own, whose birth is its ring's first record. */
static void begin(void)
{
    take_real_samples();
    for (uint32_t cpu = 0; cpu < setting("REPLAY_CPUS"); cpu++) {
        struct ring *ring = &rings[cpu];
        for (size_t slot = 1; slot < ring->size / SLOT_SIZE; slot++)
            fill_slot(cpu, slot);
        const uint32_t ids[] = {(uint32_t)target, 0, FIRST_TID + cpu, (uint32_t)target};
        *(struct perf_event_header *)ring->data =
            (struct perf_event_header){PERF_RECORD_FORK, 0, SLOT_SIZE};
        memcpy(ring->data + 8, ids, sizeof ids);
        ((uint64_t *)(ring->data + SLOT_SIZE))[-3] = now_ns();
        ring->control->data_head = SLOT_SIZE;
    }
    began_ns = now_ns();
    for (uint32_t cpu = 0; cpu < setting("REPLAY_CPUS"); cpu++)
        rings[cpu].next_ns = began_ns + cpu * 1000;
}

/* Returns whether the ring is a quarter full, when the kernel would wake its reader. */
static int top_up(uint32_t cpu, uint64_t hz, uint64_t until_ns)
{
    struct ring *ring = &rings[cpu];
    uint64_t head = ring->control->data_head, tail = ring->control->data_tail;
    uint64_t room = (ring->size - (head - tail)) / SLOT_SIZE - 1;
    if (!hz && !room)
        return 1;
    uint64_t period_ns = hz ? SECOND / hz : (until_ns - ring->next_ns) / room + 1;
    for (; ring->next_ns <= until_ns; ring->next_ns += period_ns) {
        int has_room = head + SLOT_SIZE - tail < ring->size;
        if (until_ns > began_ns + WARM_UP_NS)
            ++*(has_room ? &delivered : &lost);
        if (!has_room)
            continue;
        if (head == ring->size)
            fill_slot(cpu, 0);
        ((struct sample *)(ring->data + head % ring->size))->time_ns = ring->next_ns;
        head += SLOT_SIZE;
    }
    ring->control->data_head = head;
    return head - tail >= ring->size / 4;
}

static int top_up_all(void)
{
    uint64_t until_ns = now_ns(), hz = setting("REPLAY_HZ");
    int is_due = 0;
    for (uint32_t cpu = (uint32_t)setting("REPLAY_CPUS"); cpu--;)
        is_due |= top_up(cpu, hz, until_ns);
    static uint64_t counted_from_ns;
    if (until_ns <= began_ns + WARM_UP_NS)
        counted_from_ns = until_ns;
    last_ns = until_ns - counted_from_ns;
    return is_due;
}

int ppoll(struct pollfd *polled, nfds_t count, const struct timespec *timeout, const sigset_t *mask)
{
    if (!began_ns)
        begin();
    if (now_ns() > began_ns + WARM_UP_NS + setting("REPLAY_MS") * (SECOND / 1000))
        raise(SIGINT);
    int result = REAL(ppoll)(polled, count, top_up_all() ? &(struct timespec){0} : timeout, mask);
    top_up_all();
    return result;
}

__attribute__((destructor)) static void print_counts(void)
{
    printf("%ju %ju %f\n", (uintmax_t)delivered, (uintmax_t)lost, (double)last_ns / SECOND);
}
