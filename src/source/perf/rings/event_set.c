#include "source/perf/rings/event_set.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

void event_set_next_target(struct event_set *set)
{
    set->is_attaching = false;
}

int event_set_open(struct event_set *set, const struct perf_event_attr *attr,
                   struct event_target target, const struct perf_ring *ring, int group_fd)
{
    int fd = perf_open_on(attr, target, ring->cpu, group_fd);
    if (fd < 0)
        return -1;
    uint64_t id = 0;
    ioctl(fd, PERF_EVENT_IOC_ID, &id);
    vec_push(&set->events, (struct open_event){fd, id});
    if (!set->is_attaching)
        vec_push(&set->attachments, (struct attachment){.first_id = id});
    set->is_attaching = true;
    vec_last(&set->attachments)->last_id = id;
    return ring->fd >= 0 && ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0 ? -1 : fd;
}

int event_set_attach_to(struct event_set *set, const struct perf_event_attr *attr,
                        const struct ring_set *ring_set, struct event_target target)
{
    event_set_next_target(set);
    vec_each (ring, &ring_set->rings)
        if (ring_takes(ring, target) && event_set_open(set, attr, target, ring, -1) < 0)
            return -1;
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

int event_enable(int fd, bool enabled)
{
    return ioctl(fd, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void event_set_enable(const struct event_set *set, bool enabled)
{
    vec_each (event, &set->events)
        event_enable(event->fd, enabled);
}

static uint64_t lost_by(int fd)
{
    uint64_t count_and_lost[2];
    return read(fd, count_and_lost, sizeof count_and_lost) == sizeof count_and_lost
               ? count_and_lost[1]
               : 0;
}

uint64_t event_set_lost(const struct event_set *set)
{
    uint64_t total = set->lost_by_closed;
    vec_each (event, &set->events)
        total += lost_by(event->fd);
    return total;
}

void event_set_prune(struct event_set *set, struct map *ids)
{
    size_t kept = 0;
    vec_each (event, &set->events) {
        struct pollfd state = {.fd = event->fd};
        if (poll(&state, 1, 0) == 1 && state.revents & POLLHUP) {
            set->lost_by_closed += lost_by(event->fd);
            map_remove(ids, event->id);
            close(event->fd);
        } else {
            set->events.items[kept++] = *event;
        }
    }
    set->events.count = kept;
}

void event_set_empty(struct event_set *set)
{
    uint64_t lost = event_set_lost(set);
    event_set_close(set);
    set->lost_by_closed = lost;
}

void event_set_close(struct event_set *set)
{
    vec_each (event, &set->events)
        close(event->fd);
    vec_free(&set->events);
    vec_free(&set->attachments);
    *set = (struct event_set){0};
}
