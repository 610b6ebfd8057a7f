#include "source/perf/breakpoints/one_shot.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* The kernel limits the hits only of an event that is not inherited. Some kernels cannot restart
 * one that has reached its limit, so each use opens new ones. */
bool one_shot_set(struct one_shot *shot, const struct breakpoints *breakpoints, pid_t tid,
                  const struct site_list *sites)
{
    struct perf_ring output = {.cpu = -1, .fd = -1};
    vec_each (site, sites) {
        struct perf_event_attr attr = breakpoints_attr_at(breakpoints, (*site)->address);
        attr.inherit = false;
        attr.disabled = true;
        attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TIME;
        int fd =
            event_set_open(&shot->events, &attr, (struct event_target){.id = tid}, &output, -1);
        if (fd < 0 || (output.fd < 0 && ring_map(&shot->ring, fd, (size_t)getpagesize()) < 0) ||
            ioctl(fd, PERF_EVENT_IOC_REFRESH, 1) < 0) {
            int cause = errno;
            one_shot_clear(shot);
            errno = cause;
            return false;
        }
        output.fd = shot->events.events.items[0].fd;
    }
    shot->since_ns = clock_now_ns(breakpoints->config->clock);
    return true;
}

bool one_shot_read(struct one_shot *shot, const struct breakpoints *breakpoints, uint64_t *address,
                   uint64_t *time_ns)
{
    struct cursor record;
    if (!shot->since_ns)
        return false;
    ring_refresh(&shot->ring);
    if (!ring_peek(&shot->ring, &record))
        return false;
    cursor_take(&record, sizeof(struct perf_event_header));
    *address = cursor_u64(&record);
    *time_ns = cursor_u64(&record) + breakpoints->ring_set->clock_offset_ns;
    return true;
}

void one_shot_clear(struct one_shot *shot)
{
    ring_unmap(&shot->ring);
    event_set_close(&shot->events);
    *shot = (struct one_shot){0};
}
