#include "trace/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "trace/channel_client.h"

#define NAME_SLOTS 32768
#define HEARTBEAT_TIMEOUT_S 5

/* A daemon's redirections and a shell's `3>file` take low descriptors without looking. */
#define LOWEST_FD 100

static struct segment_header no_segment;
struct segment_header *segment = &no_segment;
uint32_t segment_generation = 1;

/* Nothing that decides where we write is kept in the segment. */
static struct {
    pthread_mutex_t lock;
    void (*after_fork)(void);
    int fd;
    dev_t device;
    ino_t inode;
    uint64_t size, used;
    uint8_t *frontier; /* A mapping of the page at `used`, or NULL if there are no more rings. */
    uint32_t ring_count, names_size, name_count;
    struct {
        uint8_t *bytes;
        uint64_t offset, size;
        bool is_taken;
    } rings[SEGMENT_MAX_RINGS];
    uint32_t name_slots[NAME_SLOTS];
} own = {.lock = PTHREAD_MUTEX_INITIALIZER};

struct section {
    sigset_t mask;
    int error, cancel_state;
};

/* With signals blocked, a handler cannot wait for a lock that its own thread holds. */
static void enter(struct section *section)
{
    sigset_t all;
    section->error = errno;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &section->mask);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &section->cancel_state);
    pthread_mutex_lock(&own.lock);
}

static void leave(struct section section)
{
    pthread_mutex_unlock(&own.lock);
    pthread_setcancelstate(section.cancel_state, NULL);
    pthread_sigmask(SIG_SETMASK, &section.mask, NULL);
    errno = section.error;
}

static char *names(void)
{
    return (char *)segment + SEGMENT_NAMES_OFFSET;
}

static uint64_t limit_of(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

static uint64_t choose_size(void)
{
    uint64_t size = sizeof(void *) < 8 ? SEGMENT_MAX_SIZE / 64 : SEGMENT_MAX_SIZE;
    uint64_t address_space = limit_of(RLIMIT_AS), file_size = limit_of(RLIMIT_FSIZE);
    while (size > address_space / 16 || size > file_size)
        size /= 2;
    return size;
}

static int make_file(void)
{
    /* Past that limit, ftruncate() kills. */
    if (own.size <= SEGMENT_RINGS_OFFSET || own.size > limit_of(RLIMIT_FSIZE))
        return -1;
    int fd = memfd_create(SEGMENT_MEMFD_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return -1;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, LOWEST_FD);
    if (moved < 0)
        moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    struct stat status;
    if (moved >= 0 && ftruncate(moved, (off_t)own.size) == 0 &&
        fcntl(moved, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0 &&
        fstat(moved, &status) == 0) {
        own.device = status.st_dev;
        own.inode = status.st_ino;
        return moved;
    }
    if (moved >= 0)
        close(moved);
    return -1;
}

/* Only what is in use is mapped, since mlockall() counts all of a process's address space. */
static void *map_part(void *address, uint64_t offset, size_t size)
{
    int flags = MAP_SHARED | MAP_NORESERVE | (address ? MAP_FIXED : 0);
    void *start = mmap(address, size, PROT_READ | PROT_WRITE, flags, own.fd, (off_t)offset);
    if (start == MAP_FAILED)
        return NULL;
    madvise(start, size, MADV_DONTDUMP);
    return start;
}

static void *map_header(void *address)
{
    return map_part(address, 0, SEGMENT_RINGS_OFFSET);
}

/* It grows from the frontier, since the program may have closed our descriptor. */
static uint8_t *map_ring(size_t size)
{
    if (!own.frontier || size > own.size - own.used)
        return NULL;
    size_t page = (size_t)getpagesize();
    uint8_t *bytes = mremap(own.frontier, page, size + page, MREMAP_MAYMOVE);
    if (bytes == MAP_FAILED)
        return NULL;
    own.frontier = bytes + size;
    return bytes;
}

static void unmap_rings(void)
{
    for (uint32_t i = 0; i < own.ring_count; i++)
        munmap(own.rings[i].bytes, own.rings[i].size);
    if (own.frontier)
        munmap(own.frontier, (size_t)getpagesize());
    own.frontier = NULL;
    own.ring_count = 0;
}

/* Sending the segment to `recorder`, if there is one, lets it see a process that ends before the
 * search of /proc would have found it. */
static void start(const struct channel_address *recorder)
{
    own.used = SEGMENT_RINGS_OFFSET;
    own.frontier = map_part(NULL, own.used, (size_t)getpagesize());
    segment->pid = getpid();
    atomic_thread_fence(memory_order_release);
    segment->magic = SEGMENT_MAGIC;
    if (!recorder)
        return;
    segment->recorder = *recorder;
    int connection = channel_send(recorder, CHANNEL_SEGMENT, NULL, 0, own.fd);
    if (connection < 0)
        return;
    close(connection);
    atomic_store(&segment->is_on, 1);
}

/* The program may have closed it, and the number may be another file's by now. */
static void close_file(void)
{
    struct stat status;
    if (fstat(own.fd, &status) == 0 && status.st_dev == own.device && status.st_ino == own.inode)
        close(own.fd);
    own.fd = -1;
}

void segment_close_descriptor(void)
{
    int error = errno;
    if (segment != &no_segment)
        close_file();
    errno = error;
}

static bool copy_to_file(const void *from, size_t size)
{
    return pwrite(own.fd, from, size, (const char *)from - (char *)segment) == (ssize_t)size;
}

static void replace_segment(void)
{
    struct channel_address recorder = segment->recorder;
    bool was_on = segment_is_on();
    close_file();
    unmap_rings();
    own.fd = make_file();
    segment_generation++;
    if (own.fd >= 0 && copy_to_file(names(), own.names_size) &&
        copy_to_file(segment->kind_words, sizeof segment->kind_words) && map_header(segment)) {
        start(was_on ? &recorder : NULL);
        return;
    }
    /* Zeros are a header that is off. */
    close_file();
    (void)mmap(segment, SEGMENT_RINGS_OFFSET, PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}

static struct section forking;

static void before_fork(void)
{
    struct section section;
    enter(&section);
    forking = section;
}

static void in_parent(void)
{
    forking.error = errno;
    leave(forking);
}

static void in_child(void)
{
    struct section section = forking;
    replace_segment();
    pthread_mutex_unlock(&own.lock);
    if (own.after_fork)
        own.after_fork();
    pthread_mutex_lock(&own.lock);
    leave(section);
}

static void create(void (*after_fork)(void))
{
    own.size = choose_size();
    own.fd = make_file();
    struct segment_header *header = own.fd >= 0 ? map_header(NULL) : NULL;
    if (!header || pthread_atfork(before_fork, in_parent, in_child) != 0) {
        close_file();
        return;
    }
    struct channel_address recorder;
    segment = header;
    own.after_fork = after_fork;
    own.names_size = 1;
    start(channel_address_from_environment(&recorder) ? &recorder : NULL);
}

bool segment_open(void (*after_fork)(void))
{
    static atomic_bool is_tried;
    if (!atomic_exchange(&is_tried, true)) {
        int error = errno;
        create(after_fork);
        errno = error;
    }
    return segment != &no_segment;
}

enum ring_clock segment_clock(void)
{
    return HAS_COUNTER && atomic_load_explicit(&segment->is_on, memory_order_acquire) &&
                   segment->recorder.clock == '0' + RING_CLOCK_COUNTER
               ? RING_CLOCK_COUNTER
               : RING_CLOCK_MONOTONIC;
}

static uint32_t find_or_add_name(const char *text, size_t size)
{
    uint32_t hash = 2166136261u;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ (uint8_t)text[i]) * 16777619u;
    uint32_t *slot;
    for (; *(slot = &own.name_slots[hash % NAME_SLOTS]); hash++)
        if (*slot + size < own.names_size && memcmp(names() + *slot, text, size) == 0 &&
            !names()[*slot + size])
            return *slot;
    if (own.name_count >= NAME_SLOTS * 3 / 4 || own.names_size + size >= SEGMENT_NAMES_SIZE)
        return 0;
    *slot = own.names_size;
    *(char *)mempcpy(names() + *slot, text, size) = '\0';
    own.names_size += (uint32_t)size + 1;
    own.name_count++;
    return *slot;
}

uint32_t segment_name(const char *text)
{
    if (segment == &no_segment || !text)
        return 0;
    struct section section;
    size_t size = strnlen(text, SEGMENT_MAX_TEXT);
    enter(&section);
    uint32_t id = find_or_add_name(text, size);
    leave(section);
    return id;
}

/* Returns SEGMENT_MAX_RINGS if there is none. */
static uint32_t find_or_add_ring(uint64_t size)
{
    for (uint32_t i = 0; i < own.ring_count; i++)
        if (!own.rings[i].is_taken && own.rings[i].size == size &&
            atomic_load_explicit(&segment->rings[i].state, memory_order_acquire) == RING_FREE)
            return i;
    uint8_t *bytes = own.ring_count < SEGMENT_MAX_RINGS ? map_ring(size) : NULL;
    if (!bytes)
        return SEGMENT_MAX_RINGS;
    own.rings[own.ring_count].bytes = bytes;
    own.rings[own.ring_count].offset = own.used;
    own.rings[own.ring_count].size = size;
    own.used += size;
    return own.ring_count++;
}

bool segment_take_ring(const struct ring_request *request, struct ring *ring)
{
    if (segment == &no_segment)
        return false;
    struct section section;
    enter(&section);
    uint32_t index = find_or_add_ring(request->size);
    if (index < SEGMENT_MAX_RINGS) {
        struct ring_header *header = &segment->rings[index];
        own.rings[index].is_taken = true;
        memset(&header->kind, 0, sizeof *header - offsetof(struct ring_header, kind));
        header->kind = request->kind;
        header->clock = request->clock;
        header->tid = gettid();
        header->offset = own.rings[index].offset;
        header->size = request->size;
        memcpy(header->detail, request->detail, sizeof header->detail);
        *ring = (struct ring){header, own.rings[index].bytes, request->size};
        atomic_store_explicit(&header->state, RING_LIVE, memory_order_release);
        atomic_store_explicit(&segment->ring_count, own.ring_count, memory_order_release);
    }
    leave(section);
    return index < SEGMENT_MAX_RINGS;
}

void segment_end_ring(const struct ring *ring)
{
    struct section section;
    enter(&section);
    own.rings[ring->header - segment->rings].is_taken = false;
    atomic_store_explicit(&ring->header->state, RING_ENDED, memory_order_release);
    leave(section);
}

void segment_check_recorder(void)
{
    static _Atomic uint64_t last_heartbeat;
    static _Atomic time_t seen_at;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    uint64_t heartbeat = atomic_load_explicit(&segment->heartbeat, memory_order_relaxed);
    if (heartbeat != last_heartbeat || !seen_at) {
        seen_at = now.tv_sec;
        last_heartbeat = heartbeat;
    } else if (now.tv_sec - seen_at > HEARTBEAT_TIMEOUT_S && atomic_exchange(&segment->is_on, 0)) {
        seen_at = 0;
        atomic_fetch_add(&segment->timeouts, 1);
    }
}
