#include "source/perf/rings/ring_set.h"

#include <sys/epoll.h>
#include <unistd.h>

#define CACHE_LINE_SIZE 64

int ring_set_map(struct ring_set *ring_set, struct perf_ring *ring, int fd, size_t size)
{
    ring->fd = fd;
    if (ring_map(&ring->ring, fd, size) < 0)
        return -1;
    return epoll_ctl(ring_set->epoll_fd, EPOLL_CTL_ADD, fd,
                     &(struct epoll_event){.events = EPOLLIN});
}

void ring_set_unmap(struct ring_set *ring_set, size_t index)
{
    struct perf_ring *ring = &ring_set->rings.items[index];
    ring_unmap(&ring->ring);
    if (ring->cpu >= 0 && ring->fd >= 0)
        close(ring->fd);
    vec_free(&ring->unwound.samples);
    vec_free(&ring->unwound.frames);
    vec_remove(&ring_set->rings, index, 1);
}

int ring_set_open(struct ring_set *ring_set, const struct perf_access *access,
                  const struct pid_list *cpus, size_t ring_size)
{
    /* Each ring belongs to an idle event on this process, so it outlives any of the target's
     * threads. */
    struct perf_event_attr owner = perf_base_attr(access, ring_set->attr.clockid);
    owner.disabled = true;
    owner.watermark = true;
    owner.wakeup_watermark = (uint32_t)MIN(ring_set->wake_size ?: SIZE_MAX, ring_size / 4);
    vec_each (cpu, cpus) {
        int fd = perf_open(&owner, 0, *cpu);
        if (fd < 0)
            return -1;
        vec_push(&ring_set->rings,
                 (struct perf_ring){.cpu = *cpu,
                                    .is_offline = !pid_list_has(&access->cpus, *cpu),
                                    .ring_set = ring_set});
        if (ring_set_map(ring_set, vec_last(&ring_set->rings), fd, ring_size) < 0)
            return -1;
    }
    return 0;
}

void ring_set_close(struct ring_set *ring_set)
{
    while (ring_set->rings.count)
        ring_set_unmap(ring_set, ring_set->rings.count - 1);
    vec_free(&ring_set->rings);
    map_free(&ring_set->layouts);
}

struct perf_ring *ring_set_find(const struct ring_set *ring_set, int cpu)
{
    vec_each (ring, &ring_set->rings)
        if (ring->cpu == cpu)
            return ring;
    return NULL;
}

static const struct perf_event_attr *layout_of(const struct ring_set *ring_set,
                                               struct cursor record)
{
    uint32_t type = cursor_u32(&record);
    cursor_u32(&record);
    return (type == PERF_RECORD_SAMPLE ? map_pointer(&ring_set->layouts, cursor_u64(&record))
                                       : NULL)
               ?: &ring_set->attr;
}

const struct perf_event_attr *ring_set_parse(const struct ring_set *ring_set, struct cursor bytes,
                                             struct perf_record *record)
{
    const struct perf_event_attr *attr = layout_of(ring_set, bytes);
    if (!perf_record_parse(bytes, attr, record))
        return NULL;
    record->time_ns += ring_set->clock_offset_ns;
    return attr;
}

static void prefetch(const void *start, size_t size)
{
    for (size_t at = 0; at < size + CACHE_LINE_SIZE; at += CACHE_LINE_SIZE)
        __builtin_prefetch((const char *)start + at);
}

static bool load_next(struct perf_ring *ring, uint64_t until_ns)
{
    const struct unwound *unwound = ring_unwound(ring);
    if (unwound) {
        ring->next = unwound->record;
        ring->next_size = unwound->size;
        /* Another core wrote them. The other rings' records come between this and their use. */
        prefetch(unwound + 1, sizeof *unwound);
        prefetch(ring->unwound.frames.items + unwound->first_frame,
                 unwound->depth * sizeof(struct frame));
        return ring->next.time_ns <= until_ns;
    }
    struct cursor bytes;
    while (ring_peek(&ring->ring, &bytes)) {
        ring->next_size = bytes.left;
        if (ring_set_parse(ring->ring_set, bytes, &ring->next))
            return ring->next.time_ns <= until_ns;
        ring_pop(&ring->ring, bytes.left);
    }
    return false;
}

/* Restores a heap, whose top is the ring with the earliest record, below `at`. */
static void sift_down(struct ring_list *heap, size_t at)
{
    struct perf_ring **rings = heap->items;
    for (size_t child; (child = 2 * at + 1) < heap->count; at = child) {
        if (child + 1 < heap->count && rings[child + 1]->next.time_ns < rings[child]->next.time_ns)
            child++;
        if (rings[at]->next.time_ns <= rings[child]->next.time_ns)
            break;
        struct perf_ring *parent = rings[at];
        rings[at] = rings[child];
        rings[child] = parent;
    }
}

void ring_sets_merge(struct ring_set *ring_sets, size_t count, uint64_t until_ns,
                     struct ring_list *heap)
{
    for (size_t i = 0; i < count; i++) {
        vec_each (ring, &ring_sets[i].rings) {
            ring_refresh(&ring->ring);
            if (load_next(ring, until_ns))
                vec_push(heap, ring);
        }
    }
    for (size_t at = heap->count / 2; at--;)
        sift_down(heap, at);
    while (heap->count) {
        struct perf_ring *ring = heap->items[0];
        ring->ring_set->handle(ring->ring_set->context, ring, &ring->next);
        ring->unwound.taken += ring_unwound(ring) != NULL;
        ring_pop(&ring->ring, ring->next_size);
        if (!load_next(ring, until_ns))
            heap->items[0] = heap->items[--heap->count];
        sift_down(heap, 0);
    }
}
