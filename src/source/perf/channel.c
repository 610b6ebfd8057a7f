#include "source/perf/channel.h"

#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

int channel_open(struct channel *channel, const struct perf_access *access, size_t ring_size,
                 int epoll_fd)
{
    /* Each ring belongs to an idle event on this process, so it outlives any of the target's
     * threads. */
    struct perf_event_attr owner = perf_base_attr(access, channel->attr.clockid);
    owner.disabled = true;
    owner.watermark = true;
    owner.wakeup_watermark = (uint32_t)MIN(channel->wake_size ?: SIZE_MAX, ring_size / 4);
    vec_each (cpu, &access->cpus) {
        int fd = perf_open(&owner, 0, *cpu);
        if (fd < 0)
            return -1;
        vec_push(&channel->rings, (struct cpu_ring){.cpu = *cpu, .fd = fd, .channel = channel});
        if (ring_map(&vec_last(&channel->rings)->ring, fd, ring_size) < 0 ||
            epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) < 0)
            return -1;
    }
    return 0;
}

void channel_close(struct channel *channel)
{
    vec_each (ring, &channel->rings) {
        ring_unmap(&ring->ring);
        close(ring->fd);
    }
    vec_free(&channel->rings);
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

static bool load_next(struct cpu_ring *ring, uint64_t until_ns)
{
    struct cursor bytes;
    while (ring_peek(&ring->ring, &bytes)) {
        ring->next_size = bytes.left;
        if (perf_record_parse(bytes, &ring->channel->attr, &ring->next))
            return ring->next.time_ns <= until_ns;
        ring_pop(&ring->ring, bytes.left);
    }
    return false;
}

/* Restores a heap, whose top is the ring with the earliest record, below `at`. */
static void sift_down(struct ring_list *heap, size_t at)
{
    struct cpu_ring **rings = heap->items;
    for (size_t child; (child = 2 * at + 1) < heap->count; at = child) {
        if (child + 1 < heap->count && rings[child + 1]->next.time_ns < rings[child]->next.time_ns)
            child++;
        if (rings[at]->next.time_ns <= rings[child]->next.time_ns)
            break;
        struct cpu_ring *parent = rings[at];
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
        struct cpu_ring *ring = heap->items[0];
        ring->channel->handle(ring->channel->context, ring, &ring->next);
        ring_pop(&ring->ring, ring->next_size);
        if (!load_next(ring, until_ns))
            heap->items[0] = heap->items[--heap->count];
        sift_down(heap, 0);
    }
}

int event_set_attach(struct event_set *set, const struct perf_event_attr *attr,
                     const struct channel *channel, pid_t tid)
{
    vec_each (ring, &channel->rings) {
        int fd = perf_open(attr, tid, ring->cpu);
        if (fd < 0)
            return -1;
        vec_push(&set->fds, fd);
        uint64_t id = 0;
        ioctl(fd, PERF_EVENT_IOC_ID, &id);
        if (ring == channel->rings.items)
            vec_push(&set->attachments, (struct attachment){.first_id = id});
        vec_last(&set->attachments)->last_id = id;
        if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0)
            return -1;
    }
    return 0;
}

uint32_t event_set_attachment(const struct event_set *set, uint64_t id)
{
    /* The kernel's ids only go up. */
    return (uint32_t)vec_rank(&set->attachments, first_id, id);
}

bool event_set_has(const struct event_set *set, uint64_t id)
{
    uint32_t attachment = event_set_attachment(set, id);
    return attachment && id <= set->attachments.items[attachment - 1].last_id;
}

void event_set_enable(const struct event_set *set, bool enabled)
{
    vec_each (fd, &set->fds)
        ioctl(*fd, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

uint64_t event_set_lost(const struct event_set *set)
{
    uint64_t total = 0;
    vec_each (fd, &set->fds) {
        uint64_t count_and_lost[2];
        if (read(*fd, count_and_lost, sizeof count_and_lost) == sizeof count_and_lost)
            total += count_and_lost[1];
    }
    return total;
}

void event_set_close(struct event_set *set)
{
    vec_each (fd, &set->fds)
        close(*fd);
    vec_free(&set->fds);
    vec_free(&set->attachments);
}
