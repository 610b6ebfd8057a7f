#include "source/timer/rings.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/procfs.h"

#define POSITION_MASK (UINT64_MAX >> TIMER_WRITER_BITS)
#define WRITER_MASK ((UINT64_C(1) << TIMER_WRITER_BITS) - 1)
#define WRITE_US 50 /* Enough to finish a sample, given a CPU. */

bool timer_sample_next(struct cursor *records, uint64_t *position, struct timer_sample *sample,
                       struct cursor *frames, struct cursor *stack)
{
    if (records->left < sizeof *sample)
        return false;
    memcpy(sample, records->at, sizeof *sample);
    if (sample->position != *position || sample->size > records->left ||
        sample->frames_size > sample->size ||
        sample->size < sizeof *sample + sample->frames_size + sample->stack_size)
        return false;
    *frames = cursor_over(records->at + sizeof *sample, sample->frames_size);
    *stack = cursor_over(frames->at + frames->left, sample->stack_size);
    cursor_take(records, sample->size);
    *position = (*position + sample->size) & POSITION_MASK;
    return true;
}

static bool read_status(const struct timer_ring *ring, pid_t tid, struct timer_status *status)
{
    return procfs_read_memory(tid, ring->address, status, sizeof *status) == sizeof *status &&
           status->magic == TIMER_MAGIC;
}

static uint64_t unread_size(const struct timer_ring *ring, const struct timer_status *status)
{
    return ((status->head >> TIMER_WRITER_BITS) - ring->tail) & POSITION_MASK;
}

static bool copy_records(pid_t tid, uint64_t start, uint64_t ring_size, uint64_t tail, size_t size,
                         struct buffer *records)
{
    size_t offset = tail % ring_size, first = MIN(size, ring_size - offset);
    struct iovec parts[] = {{(void *)(uintptr_t)(start + offset), first},
                            {(void *)(uintptr_t)start, size - first}};
    vec_reserve(records, size);
    return process_vm_readv(tid, &(struct iovec){records->items, size}, 1, parts, 2, 0) ==
           (ssize_t)size;
}

bool timer_ring_read(struct timer_ring *ring, pid_t tid, uint64_t ring_size,
                     struct timer_reading *reading, struct buffer *records)
{
    struct timer_status *status = &reading->status, after;
    records->count = 0;
    if (!read_status(ring, tid, status))
        return false;
    if (status->head & WRITER_MASK) { /* We may have taken the writer's CPU. */
        usleep(WRITE_US);
        if (!read_status(ring, tid, status))
            return false;
    }
    /* After an exec the library can be at the same address, and has begun again. */
    if (status->periods < ring->periods)
        ring->tail = ring->periods = 0;
    size_t size = unread_size(ring, status);
    reading->position = ring->tail;
    reading->lost_periods = 0;
    reading->is_put_off = status->head & WRITER_MASK;
    if (!size || reading->is_put_off)
        return true;
    /* The writers do not wait for us, so the copy counts only if they have not caught up with it.
     */
    if (size <= ring_size &&
        copy_records(tid, status->ring, ring_size, ring->tail, size, records) &&
        read_status(ring, tid, &after) && unread_size(ring, &after) <= ring_size)
        records->count = size;
    else
        reading->lost_periods = status->periods - ring->periods;
    ring->tail = status->head >> TIMER_WRITER_BITS;
    ring->periods = status->periods;
    return true;
}

/* The descriptor is tied to one address space, so no exec can come between the check and a write.
 */
bool timer_ring_set_python(const struct timer_ring *ring, pid_t tid,
                           const struct python_layout *layout)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", tid);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    off_t status = (off_t)ring->address;
    uint64_t magic, yes = true;
    bool is_set = pread(fd, &magic, sizeof magic, status) == sizeof magic && magic == TIMER_MAGIC &&
                  pwrite(fd, layout, sizeof *layout,
                         status + (off_t)offsetof(struct timer_status, python)) == sizeof *layout &&
                  pwrite(fd, &yes, sizeof yes,
                         status + (off_t)offsetof(struct timer_status, has_python)) == sizeof yes;
    file_close(&fd);
    return is_set;
}
