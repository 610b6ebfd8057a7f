#include "source/intel_pt/aux_buffer.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/units.h"
#include "target/permissions.h"

#define MAX_SEAMS 1024

static const uint8_t overflow_packet[] = {0x02, 0xf3};

static int explain_open(struct aux_subject subject, struct error *err)
{
    if (errno == EBUSY)
        return error_set(err,
                         "Intel PT is in use: a thread can have one trace, per-core tracing cannot "
                         "run beside any other, and some CPUs cannot trace while they keep branch "
                         "records (LBR); stop the other tracer");
    if (subject.cpu >= 0 && is_denial(errno))
        return error_set(err,
                         "no permission to trace whole cores, which per-thread does not need: %s",
                         diagnosis_text(diagnose_perf(errno, PERF_USE_CPUS)).text);
    if (errno == EMFILE || errno == ENFILE || is_denial(errno))
        return perf_explain_attach(subject.target.id, err);
    return error_set(err, "cannot start Intel PT on %s %d: perf_event_open failed: %m",
                     subject.cpu >= 0 ? "CPU" : "thread",
                     subject.cpu >= 0 ? subject.cpu : subject.target.id);
}

static int explain_map(uint64_t size_bytes, struct error *err)
{
    if (errno != EPERM)
        return error_set(err, "cannot map an Intel PT buffer of %s: %m; choose a smaller size",
                         format_size(size_bytes).text);
    return error_set(
        err,
        "the limit on locked memory (memlock, %s) leaves no room for an Intel PT buffer "
        "of %s; raise it (ulimit -l), or choose a smaller size",
        format_size(memlock_limit()).text, format_size(size_bytes).text);
}

static int map(struct aux_buffer *buffer, size_t size)
{
    size_t page = (size_t)getpagesize();
    if (ring_map(&buffer->records, buffer->fd, page) < 0)
        return -1;
    buffer->records.control->aux_offset = 2 * page;
    buffer->records.control->aux_size = size;
    /* It is being read-only that makes the kernel overwrite it. */
    void *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, buffer->fd, (off_t)(2 * page));
    if (bytes == MAP_FAILED)
        return -1;
    buffer->bytes = bytes;
    buffer->size = size;
    return 0;
}

static int open_run_time(pid_t tid)
{
    struct perf_event_attr attr = perf_base_attr(&(struct perf_access){0}, CLOCK_MONOTONIC);
    attr.config = PERF_COUNT_SW_TASK_CLOCK;
    return perf_open(&attr, tid, -1);
}

int aux_buffer_open(struct aux_buffer *buffer, uint32_t pmu_type, const struct pt_setup *setup,
                    struct aux_subject subject, struct error *err)
{
    /* An event that is enabled before it has a ring fails to start, and is not tried again until a
     * switch. It names no clock, because this PMU refuses CLOCK_BOOTTIME. */
    struct perf_event_attr attr = {
        .size = sizeof attr,
        .type = pmu_type,
        .config = setup->config,
        .disabled = true,
        .enable_on_exec = subject.waits_for_exec,
        .exclude_kernel = !setup->traces_kernel,
        .exclude_hv = true,
    };
    *buffer = (struct aux_buffer){
        .fd = perf_open_on(&attr, subject.target, subject.cpu, -1),
        .run_time_fd = -1,
        .is_running = subject.waits_for_exec,
        .has_run = subject.waits_for_exec,
    };
    if (buffer->fd >= 0 && map(buffer, setup->size_bytes) == 0) {
        if (subject.cpu < 0)
            buffer->run_time_fd = open_run_time(subject.target.id);
        return 0;
    }
    int cause = buffer->fd < 0 ? errno : ENOMEM;
    if (buffer->fd < 0)
        explain_open(subject, err);
    else
        explain_map(setup->size_bytes, err);
    aux_buffer_close(buffer);
    errno = cause;
    return -1;
}

void aux_buffer_close(struct aux_buffer *buffer)
{
    if (buffer->bytes)
        munmap((void *)buffer->bytes, buffer->size);
    ring_unmap(&buffer->records);
    if (buffer->fd >= 0)
        close(buffer->fd);
    if (buffer->run_time_fd >= 0)
        close(buffer->run_time_fd);
    vec_free(&buffer->gaps);
}

static void read_records(struct aux_buffer *buffer)
{
    ring_refresh(&buffer->records);
    for (struct cursor record; ring_peek(&buffer->records, &record);) {
        size_t size = record.left;
        uint32_t type = cursor_u32(&record);
        cursor_u32(&record);
        if (type == PERF_RECORD_ITRACE_START) {
            buffer->first_pid = (pid_t)cursor_u32(&record);
            buffer->first_tid = (pid_t)cursor_u32(&record);
        } else if (type == PERF_RECORD_AUX) {
            cursor_take(&record, 2 * sizeof(uint64_t)); /* The offset and the size. */
            buffer->was_obstructed |= cursor_u64(&record) & PERF_AUX_FLAG_PARTIAL;
        }
        ring_pop(&buffer->records, size);
    }
}

/* An offset, and not a running total. It equals the size when the last byte has just been used. */
static size_t head_of(const struct aux_buffer *buffer)
{
    return __atomic_load_n(&buffer->records.control->aux_head, __ATOMIC_ACQUIRE) &
           (buffer->size - 1);
}

/* Zero if it is not known. */
static uint64_t run_time_ns(const struct aux_buffer *buffer)
{
    uint64_t ns;
    return buffer->run_time_fd >= 0 && read(buffer->run_time_fd, &ns, sizeof ns) == sizeof ns
               ? ns + 1
               : 0;
}

static struct aux_gap seam_at(const struct aux_buffer *buffer, size_t offset)
{
    struct aux_gap gap = {.offset = offset};
    for (size_t i = 0; i < sizeof gap.before; i++)
        gap.before[i] = buffer->bytes[(offset - 1 - i) & (buffer->size - 1)];
    return gap;
}

static bool seams_match(const struct aux_gap *a, const struct aux_gap *b)
{
    return a->offset == b->offset && memcmp(a->before, b->before, sizeof a->before) == 0;
}

void aux_buffer_resume(struct aux_buffer *buffer)
{
    if (buffer->is_running)
        return;
    struct aux_gap gap = seam_at(buffer, head_of(buffer));
    ioctl(buffer->fd, PERF_EVENT_IOC_ENABLE, 0);
    bool has_rested = buffer->run_time_ns && buffer->run_time_ns == run_time_ns(buffer);
    bool is_known = buffer->gaps.count && seams_match(vec_last(&buffer->gaps), &gap);
    if (buffer->has_run && !has_rested && !is_known) {
        vec_remove(&buffer->gaps, 0, buffer->gaps.count == MAX_SEAMS);
        vec_push(&buffer->gaps, gap);
    }
    buffer->is_running = buffer->has_run = true;
    read_records(buffer);
}

void aux_buffer_pause(struct aux_buffer *buffer)
{
    if (!buffer->is_running)
        return;
    buffer->run_time_ns = run_time_ns(buffer);
    ioctl(buffer->fd, PERF_EVENT_IOC_DISABLE, 0);
    buffer->is_running = false;
    read_records(buffer);
}

/* The two count from the oldest byte, which is the one at the head. */
static void append(const struct aux_buffer *buffer, size_t from, size_t to, struct buffer *out)
{
    size_t start = (head_of(buffer) + from) & (buffer->size - 1);
    size_t first = MIN(to - from, buffer->size - start);
    buffer_bytes(out, buffer->bytes + start, first);
    buffer_bytes(out, buffer->bytes, to - from - first);
}

void aux_buffer_read_whole(const struct aux_buffer *buffer, struct buffer *out)
{
    append(buffer, 0, buffer->size, out);
}

/* A ring starts as zeros, and the CPU never pads for long. */
static bool has_wrapped(const struct aux_buffer *buffer)
{
    size_t head = head_of(buffer);
    for (size_t at = MAX(head, buffer->size - (size_t)getpagesize()); at < buffer->size; at++)
        if (buffer->bytes[at])
            return true;
    return false;
}

void aux_buffer_read(struct aux_buffer *buffer, struct buffer *out)
{
    size_t head = head_of(buffer), done = has_wrapped(buffer) ? 0 : buffer->size - head, kept = 0;
    vec_reserve(out,
                out->count + buffer->size - done + buffer->gaps.count * sizeof overflow_packet);
    vec_each (gap, &buffer->gaps) {
        struct aux_gap now = seam_at(buffer, gap->offset);
        size_t place = buffer->size - ((head - gap->offset) & (buffer->size - 1));
        if (!seams_match(gap, &now) || place <= done)
            continue;
        buffer->gaps.items[kept++] = *gap;
        append(buffer, done, place, out);
        if (place < buffer->size)
            buffer_bytes(out, overflow_packet, sizeof overflow_packet);
        done = place;
    }
    buffer->gaps.count = kept;
    append(buffer, done, buffer->size, out);
}
