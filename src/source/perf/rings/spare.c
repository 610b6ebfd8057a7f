#include "source/perf/rings/spare.h"

#include "base/file.h"
#include "source/perf/access.h"

bool spare_hold(struct ring *spare, size_t size)
{
    if (spare->control)
        return true;
    struct perf_event_attr attr = perf_base_attr(&(struct perf_access){0}, CLOCK_MONOTONIC);
    int fd = perf_open(&attr, 0, -1);
    bool is_held = fd >= 0 && ring_map(spare, fd, size) == 0;
    file_close(&fd);
    return is_held;
}
