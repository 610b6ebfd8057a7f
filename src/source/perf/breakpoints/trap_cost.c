#include "source/perf/breakpoints/trap_cost.h"

#include <linux/hw_breakpoint.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/units.h"
#include "event/clock.h"
#include "source/perf/access.h"

/* A real hit also writes a record, and finds the caches colder. */
#define RECORD_COST_NS (2 * MICROSECOND)

#define HITS 32

static void do_nothing(void)
{
}

/* The quickest hit is one that nothing else delayed. */
uint64_t trap_cost_ns(void)
{
    void (*volatile trapped)(void) = do_nothing;
    struct perf_event_attr attr = {.size = sizeof attr,
                                   .type = PERF_TYPE_BREAKPOINT,
                                   .bp_type = HW_BREAKPOINT_X,
                                   .bp_addr = (uintptr_t)trapped,
                                   .bp_len = BREAKPOINT_LENGTH,
                                   .exclude_kernel = true,
                                   .exclude_hv = true};
    int fd = perf_open(&attr, 0, -1);
    uint64_t quickest_ns = UINT64_MAX;
    for (int i = 0; i < HITS; i++) {
        uint64_t start_ns = clock_now_ns(CLOCK_MONOTONIC);
        trapped();
        uint64_t took_ns = clock_now_ns(CLOCK_MONOTONIC) - start_ns;
        quickest_ns = MIN(quickest_ns, took_ns);
    }
    if (fd >= 0)
        close(fd);
    return quickest_ns + RECORD_COST_NS;
}
