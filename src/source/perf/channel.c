#include "source/perf/channel.h"

#include <sys/epoll.h>
#include <unistd.h>

int channel_map(struct channel *channel, struct channel_ring *ring, int fd, size_t size)
{
    ring->fd = fd;
    if (ring_map(&ring->ring, fd, size) < 0)
        return -1;
    return epoll_ctl(channel->epoll_fd, EPOLL_CTL_ADD, fd,
                     &(struct epoll_event){.events = EPOLLIN});
}

void channel_unmap(struct channel *channel, size_t index)
{
    struct channel_ring *ring = &channel->rings.items[index];
    ring_unmap(&ring->ring);
    if (ring->cpu >= 0)
        close(ring->fd);
    vec_free(&ring->unwound);
    vec_free(&ring->frames);
    vec_remove(&channel->rings, index, 1);
}

int channel_open(struct channel *channel, const struct perf_access *access,
                 const struct pid_list *cpus, size_t ring_size)
{
    /* Each ring belongs to an idle event on this process, so it outlives any of the target's
     * threads. */
    struct perf_event_attr owner = perf_base_attr(access, channel->attr.clockid);
    owner.disabled = true;
    owner.watermark = true;
    owner.wakeup_watermark = (uint32_t)MIN(channel->wake_size ?: SIZE_MAX, ring_size / 4);
    vec_each (cpu, cpus) {
        int fd = perf_open(&owner, 0, *cpu);
        if (fd < 0)
            return -1;
        vec_push(&channel->rings, (struct channel_ring){.cpu = *cpu, .channel = channel});
        if (channel_map(channel, vec_last(&channel->rings), fd, ring_size) < 0)
            return -1;
    }
    return 0;
}

void channel_close(struct channel *channel)
{
    while (channel->rings.count)
        channel_unmap(channel, channel->rings.count - 1);
    vec_free(&channel->rings);
    map_free(&channel->layouts);
}

const struct perf_event_attr *channel_layout(const struct channel *channel, struct cursor record)
{
    uint32_t type = cursor_u32(&record);
    cursor_u32(&record);
    return (type == PERF_RECORD_SAMPLE ? map_pointer(&channel->layouts, cursor_u64(&record)) : NULL)
               ?: &channel->attr;
}

bool channel_is_full(const struct channel *channel)
{
    vec_each (ring, &channel->rings) {
        ring_refresh(&ring->ring);
        if (ring->ring.head - ring->ring.tail > ring->ring.size - ring->ring.size / 4)
            return true;
    }
    return false;
}

static bool load_next(struct channel_ring *ring, uint64_t until_ns)
{
    struct cursor bytes;
    while (ring_peek(&ring->ring, &bytes)) {
        ring->next_size = bytes.left;
        if (perf_record_parse(bytes, channel_layout(ring->channel, bytes), &ring->next))
            return ring->next.time_ns <= until_ns;
        ring_pop(&ring->ring, bytes.left);
    }
    return false;
}

/* Restores a heap, whose top is the ring with the earliest record, below `at`. */
static void sift_down(struct ring_list *heap, size_t at)
{
    struct channel_ring **rings = heap->items;
    for (size_t child; (child = 2 * at + 1) < heap->count; at = child) {
        if (child + 1 < heap->count && rings[child + 1]->next.time_ns < rings[child]->next.time_ns)
            child++;
        if (rings[at]->next.time_ns <= rings[child]->next.time_ns)
            break;
        struct channel_ring *parent = rings[at];
        rings[at] = rings[child];
        rings[child] = parent;
    }
}

void channels_merge(struct channel *channels, size_t count, uint64_t until_ns,
                    struct ring_list *heap)
{
    for (size_t i = 0; i < count; i++) {
        vec_each (ring, &channels[i].rings) {
            ring_refresh(&ring->ring);
            if (load_next(ring, until_ns))
                vec_push(heap, ring);
        }
    }
    for (size_t at = heap->count / 2; at--;)
        sift_down(heap, at);
    while (heap->count) {
        struct channel_ring *ring = heap->items[0];
        ring->channel->handle(ring->channel->context, ring, &ring->next);
        ring_pop(&ring->ring, ring->next_size);
        if (!load_next(ring, until_ns))
            heap->items[0] = heap->items[--heap->count];
        sift_down(heap, 0);
    }
}
