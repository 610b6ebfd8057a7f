#include "source/inprocess/attachment.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/file.h"
#include "source/inprocess/search.h"

/* The kernel's PID_MAX_LIMIT. */
#define TID_LIMIT (1 << 22)

/* GPU work that has waited this long is pointed out in a snapshot. */
#define GPU_HANG_NS SECOND

struct attached_ring {
    struct ring_view view;
    size_t reader;
    void *state; /* NULL if nobody reads it. */
    uint64_t cut_ns;
};

#define READ_ONCE(field) (*(const volatile typeof(field) *)&(field))

/* A read could raise SIGBUS if the file could shrink, or were of huge pages. Returns an errno. */
static int map_segment(struct attachment *attachment, int fd)
{
    struct stat status;
    struct statfs system;
    /* The lock needs an open file of our own: one that was handed over is the program's too. */
    attachment->fd = file_reopen_regular(fd, O_RDWR);
    int seals = attachment->fd < 0 ? -1 : fcntl(attachment->fd, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(attachment->fd, &status) < 0 ||
        fstatfs(attachment->fd, &system) < 0 || system.f_type != TMPFS_MAGIC ||
        (uint64_t)status.st_size < SEGMENT_RINGS_OFFSET ||
        (uint64_t)status.st_size > SEGMENT_MAX_SIZE)
        return EINVAL;
    if (flock(attachment->fd, LOCK_EX | LOCK_NB) < 0)
        return EBUSY;
    void *start = mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_NORESERVE, attachment->fd, 0);
    if (start == MAP_FAILED)
        return errno;
    madvise(start, (size_t)status.st_size, MADV_DONTDUMP);
    madvise(start, (size_t)status.st_size, MADV_DONTFORK);
    attachment->view.header = start;
    attachment->view.size = (uint64_t)status.st_size;
    attachment->inode = status.st_ino;
    return 0;
}

/* Whether the program has turned the segment on itself, for this recorder. */
static bool is_ours(const struct ring_readers *readers, const struct segment_header *header)
{
    return memcmp(header->recorder.secret, readers->address.secret,
                  sizeof header->recorder.secret) == 0;
}

static int check_header(const struct ring_readers *readers, const struct segment_header *header)
{
    if (is_ours(readers, header))
        return 0;
    if (READ_ONCE(header->magic) != SEGMENT_MAGIC)
        return header->magic ? EINVAL : EAGAIN;
    /* It has been sent to another recorder, which has yet to take it. */
    return header->is_on && !header->heartbeat ? EBUSY : 0;
}

static void free_attachment(struct attachment *attachment)
{
    if (attachment->view.header)
        munmap(attachment->view.header, attachment->view.size);
    file_close(&attachment->fd);
    vec_free(&attachment->rings);
    vec_free(&attachment->execs);
    free(attachment);
}

/* Translates a tid from the program's PID namespace. If that thread is gone, it gets a number that
 * no real one has. */
static pid_t outer_tid(const struct attachment *attachment, pid_t tid)
{
    if (tid <= 0 || tid >= TID_LIMIT || tid == attachment->inner_pid)
        return attachment->view.pid;
    if (attachment->inner_pid == attachment->view.pid)
        return tid;
    return search_outer_tid(attachment->view.pid, tid) ?: tid + TID_LIMIT;
}

static bool view_ring(struct attachment *attachment, struct ring_header *header,
                      struct ring_view *view)
{
    uint64_t offset = READ_ONCE(header->offset), size = READ_ONCE(header->size);
    uint64_t whole = attachment->view.size;
    uint32_t clock = READ_ONCE(header->clock), kind = READ_ONCE(header->kind);
    if (size < RING_MIN_SIZE || size > RING_MAX_SIZE || size & (size - 1) ||
        size > whole - attachment->ring_bytes || offset < SEGMENT_RINGS_OFFSET ||
        offset > whole - size || offset % RING_MIN_SIZE || clock > RING_CLOCK_COUNTER || kind >= 32)
        return false;
    attachment->ring_bytes += size;
    *view = (struct ring_view){.header = header,
                               .bytes = (const uint8_t *)attachment->view.header + offset,
                               .size = size,
                               .kind = kind,
                               .clock = clock,
                               .pid = attachment->view.pid,
                               .tid = outer_tid(attachment, READ_ONCE(header->tid)),
                               .serial = ++attachment->readers->last_serial};
    memcpy(view->detail, header->detail, sizeof view->detail);
    return true;
}

static void find_reader(struct attachment *attachment, struct attached_ring *ring)
{
    const struct ring_readers *readers = attachment->readers;
    for (size_t i = 0; i < readers->count; i++) {
        const struct ring_reader *type = readers->items[i].type;
        if (!(type->kinds >> ring->view.kind & 1))
            continue;
        void **state = &attachment->segment_states[i];
        if (!*state)
            *state = type->open_segment
                         ? type->open_segment(readers->items[i].state, &attachment->view)
                         : readers->items[i].state;
        ring->reader = i;
        ring->state = type->open_ring(*state, &ring->view);
        return;
    }
}

static void find_rings(struct attachment *attachment, bool are_stale)
{
    struct segment_header *header = attachment->view.header;
    uint32_t count = atomic_load_explicit(&header->ring_count, memory_order_acquire);
    for (uint32_t i = 0; i < MIN(count, SEGMENT_MAX_RINGS); i++) {
        struct ring_view view;
        if (attachment->is_attached[i] ||
            atomic_load_explicit(&header->rings[i].state, memory_order_acquire) == RING_FREE ||
            !view_ring(attachment, &header->rings[i], &view))
            continue;
        struct attached_ring *ring = must_calloc(1, sizeof *ring);
        ring->view = view;
        ring->view.is_stale = are_stale;
        attachment->is_attached[i] = true;
        vec_push(&attachment->rings, ring);
        find_reader(attachment, ring);
    }
}

static void turn_on(struct attachment *attachment)
{
    struct segment_header *header = attachment->view.header;
    header->recorder = attachment->readers->address;
    /* What chosen threads fork is not in the scope. */
    if (attachment->readers->host.config->scope.kind == SCOPE_THREADS)
        memset(header->recorder.socket, 0, sizeof header->recorder.socket);
    atomic_store_explicit(&header->is_on, 1, memory_order_release);
}

static int64_t monotonic_offset_ns(pid_t pid)
{
    char text[128], *rest;
    if (file_read_text(text, sizeof text, "/proc/%d/timens_offsets", pid) <= 0 ||
        strncmp(text, "monotonic", strlen("monotonic")) != 0)
        return 0;
    int64_t seconds = strtoll(text + strlen("monotonic"), &rest, 10);
    return seconds * (int64_t)SECOND + strtoll(rest, NULL, 10);
}

struct attachment *attachment_open(struct ring_readers *readers, pid_t pid, int fd)
{
    struct attachment *attachment = must_calloc(1, sizeof *attachment);
    int failure = map_segment(attachment, fd);
    struct segment_header *header = attachment->view.header;
    if (failure || !header || (failure = check_header(readers, header))) {
        free_attachment(attachment);
        errno = failure;
        return NULL;
    }
    attachment->readers = readers;
    attachment->view.pid = pid;
    attachment->view.serial = ++readers->last_serial;
    attachment->view.monotonic_offset_ns = monotonic_offset_ns(pid) - monotonic_offset_ns(getpid());
    attachment->inner_pid = READ_ONCE(header->pid);
    header->heartbeat++;
    if (!is_ours(readers, header)) {
        attachment->timeouts = header->timeouts;
        attachment->lost_without_ring = header->lost_without_ring;
        attachment->lost_without_counter = header->lost_without_counter;
        find_rings(attachment, true);
        turn_on(attachment);
    }
    return attachment;
}

static const struct ring_reader *type_of(const struct attachment *attachment,
                                         const struct attached_ring *ring)
{
    return attachment->readers->items[ring->reader].type;
}

static void close_ring(struct attachment *attachment, struct attached_ring *ring, bool has_ended)
{
    if (ring->state)
        type_of(attachment, ring)->close_ring(ring->state);
    if (has_ended)
        atomic_store_explicit(&ring->view.header->state, RING_FREE, memory_order_release);
    attachment->is_attached[ring->view.header - attachment->view.header->rings] = false;
    attachment->ring_bytes -= ring->view.size;
    free(ring);
}

/* A cut does nothing to a ring that has later events, so the earliest time that fits wins. */
static void cut_ring(const struct attachment *attachment, const struct attached_ring *ring,
                     uint64_t last_resort_ns)
{
    const struct ring_reader *type = type_of(attachment, ring);
    for (size_t i = 0; attachment->has_ended && i < attachment->execs.count; i++)
        type->cut_ring(ring->state, attachment->execs.items[i]);
    if (ring->cut_ns)
        type->cut_ring(ring->state, ring->cut_ns);
    if (last_resort_ns)
        type->cut_ring(ring->state, last_resort_ns);
}

static void drain_rings(struct attachment *attachment, const struct ring_drain *drain,
                        uint64_t cut_all_ns)
{
    size_t kept = 0;
    vec_each (item, &attachment->rings) {
        struct attached_ring *ring = *item;
        const struct ring_reader *type = type_of(attachment, ring);
        bool has_ended =
            atomic_load_explicit(&ring->view.header->state, memory_order_acquire) != RING_LIVE;
        if (ring->state)
            type->drain_ring(ring->state, drain);
        if (ring->state && has_ended)
            type->cut_ring(ring->state, 0);
        else if (ring->state)
            cut_ring(attachment, ring, cut_all_ns);
        ring->cut_ns = 0;
        if (has_ended)
            close_ring(attachment, ring, true);
        else
            attachment->rings.items[kept++] = ring;
    }
    attachment->rings.count = kept;
}

/* Sends the growth of one of the segment's counts as loss. */
static void report_growth(const struct attachment *attachment, const struct ring_drain *drain,
                          uint64_t count, uint64_t *reported, const char *reason)
{
    loss_send(attachment->readers->host.host->sink, drain->settled_ns,
              MIN(minus(count, *reported), UINT32_MAX), reason);
    *reported = count;
}

static void report_unread_gpu_work(struct attachment *attachment, const struct ring_drain *drain)
{
    const struct source_host *host = attachment->readers->host.host;
    uint64_t flushed = attachment->view.header->gpu_flushed;
    uint64_t read = attachment->view.header->gpu_read, unread = minus(flushed, read);
    if (!unread || read != attachment->gpu_read || !attachment->gpu_moved_ns)
        attachment->gpu_moved_ns = drain->now_ns;
    attachment->gpu_read = read;
    if (attachment->has_ended)
        loss_send(host->sink, drain->settled_ns, MIN(unread, UINT32_MAX),
                  "batches of GPU work that were still unread when their program ended");
    else if (drain->is_flush && drain->now_ns - attachment->gpu_moved_ns >= GPU_HANG_NS)
        source_note(host,
                    "GPU work of process %d had been unfinished for over a second at a snapshot, "
                    "which therefore lacks it",
                    attachment->view.pid);
}

void attachment_drain(struct attachment *attachment, const struct ring_drain *drain)
{
    struct segment_header *header = attachment->view.header;
    atomic_fetch_add_explicit(&header->heartbeat, 1, memory_order_relaxed);
    uint32_t timeouts = header->timeouts;
    bool has_timed_out = timeouts != attachment->timeouts;
    attachment->view.is_interrupted = attachment->has_ended || has_timed_out;
    find_rings(attachment, false);
    drain_rings(attachment, drain, attachment->view.is_interrupted ? drain->now_ns : 0);
    for (size_t i = 0; i < attachment->readers->count; i++)
        if (attachment->segment_states[i] && attachment->readers->items[i].type->after_rings)
            attachment->readers->items[i].type->after_rings(attachment->segment_states[i], drain);
    struct sink sink = attachment->readers->host.host->sink;
    loss_send(sink, drain->settled_ns, has_timed_out,
              "times that a program stopped its tracepoints because the recorder stood still");
    report_growth(attachment, drain, header->lost_without_ring, &attachment->lost_without_ring,
                  "tracepoint events lost because their thread could get no ring");
    report_growth(attachment, drain, header->lost_without_counter,
                  &attachment->lost_without_counter,
                  "events of threads that had turned off their cycle counter");
    report_unread_gpu_work(attachment, drain);
    attachment->timeouts = timeouts;
    if (has_timed_out)
        turn_on(attachment);
}

void attachment_cut_thread(struct attachment *attachment, pid_t tid, uint64_t time_ns)
{
    vec_each (ring, &attachment->rings)
        if ((*ring)->view.tid == tid && (*ring)->view.kind != RING_TRACK)
            (*ring)->cut_ns = time_ns;
}

void attachment_close(struct attachment *attachment)
{
    attachment->view.header->is_on = 0;
    memset(attachment->view.header->recorder.secret, 0,
           sizeof attachment->view.header->recorder.secret);
    vec_each (ring, &attachment->rings)
        close_ring(attachment, *ring, false);
    for (size_t i = 0; i < attachment->readers->count; i++)
        if (attachment->segment_states[i] && attachment->readers->items[i].type->close_segment)
            attachment->readers->items[i].type->close_segment(attachment->segment_states[i]);
    free_attachment(attachment);
}
