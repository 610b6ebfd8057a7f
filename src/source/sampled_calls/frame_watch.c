#include "source/sampled_calls/frame_watch.h"

#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "event/clock.h"
#include "source/perf/access.h"

/* It needs no ring: a hit shows in the event's count. */
bool frame_watch_set(struct frame_watch *watch, pid_t tid, uint64_t cfa, clockid_t clock)
{
    frame_watch_clear(watch);
    struct perf_event_attr attr = {.size = sizeof attr,
                                   .type = PERF_TYPE_BREAKPOINT,
                                   .bp_type = HW_BREAKPOINT_W,
                                   .bp_addr = cfa - sizeof(uint64_t),
                                   .bp_len = HW_BREAKPOINT_LEN_8,
                                   .sample_period = 1,
                                   .disabled = true,
                                   .exclude_kernel = true,
                                   .exclude_hv = true};
    int fd = perf_open(&attr, tid, -1);
    if (fd >= 0 && ioctl(fd, PERF_EVENT_IOC_REFRESH, 1) == 0)
        *watch = (struct frame_watch){fd, clock_now_ns(clock)};
    else if (fd >= 0)
        close(fd);
    return watch->since_ns;
}

bool frame_watch_holds(struct frame_watch *watch)
{
    uint64_t hits;
    if (watch->since_ns && (read(watch->fd, &hits, sizeof hits) != sizeof hits || hits))
        frame_watch_clear(watch);
    return watch->since_ns;
}

void frame_watch_clear(struct frame_watch *watch)
{
    if (watch->since_ns)
        close(watch->fd);
    *watch = (struct frame_watch){0};
}
