#include "source/sampled_calls/frame_watch.h"

#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "event/clock.h"
#include "source/perf/access.h"

/* A breakpoint cannot take its times from every clock, so they are converted. */
bool frame_watch_set(struct frame_watch *watch, pid_t tid, uint64_t cfa, clockid_t clock)
{
    struct perf_event_attr attr = perf_base_attr(&(struct perf_access){0}, CLOCK_MONOTONIC);
    attr.type = PERF_TYPE_BREAKPOINT;
    attr.config = 0;
    attr.bp_type = HW_BREAKPOINT_W;
    attr.bp_addr = cfa - sizeof(uint64_t);
    attr.bp_len = HW_BREAKPOINT_LEN_8;
    attr.sample_type = PERF_SAMPLE_TIME;
    attr.sample_period = 1;
    attr.disabled = true;
    *watch = (struct frame_watch){.fd = perf_open(&attr, tid, -1)};
    if (watch->fd < 0)
        return false;
    bool is_set = ring_map(&watch->ring, watch->fd, (size_t)getpagesize()) == 0 &&
                  ioctl(watch->fd, PERF_EVENT_IOC_REFRESH, 1) == 0;
    struct clock_pair now = clock_correlate(CLOCK_MONOTONIC, clock);
    watch->since_ns = now.other_ns;
    watch->clock_offset_ns = clock == CLOCK_MONOTONIC ? 0 : now.other_ns - now.time_ns;
    if (!is_set)
        frame_watch_clear(watch);
    return is_set;
}

uint64_t frame_watch_end_ns(struct frame_watch *watch)
{
    struct cursor record;
    if (!watch->since_ns)
        return UINT64_MAX;
    ring_refresh(&watch->ring);
    if (!ring_peek(&watch->ring, &record))
        return UINT64_MAX;
    cursor_take(&record, sizeof(struct perf_event_header));
    return cursor_u64(&record) + watch->clock_offset_ns;
}

void frame_watch_clear(struct frame_watch *watch)
{
    ring_unmap(&watch->ring);
    if (watch->since_ns)
        close(watch->fd);
    *watch = (struct frame_watch){0};
}
