#include "recorder/timeslices.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/units.h"

#define SHORTEST_SLICE_NS (100 * MICROSECOND)
#define RESET_ON_FORK 1

/* The kernel's struct sched_attr, which only some C libraries declare. */
struct scheduling {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime_ns, deadline_ns, period_ns;
};

void ask_for_short_timeslices(void)
{
    struct scheduling wish = {0};
    if (syscall(SYS_sched_getattr, 0, &wish, sizeof wish, 0) < 0 || wish.policy != SCHED_OTHER)
        return;
    wish.flags = RESET_ON_FORK;
    wish.runtime_ns = SHORTEST_SLICE_NS;
    syscall(SYS_sched_setattr, 0, &wish, 0);
}
