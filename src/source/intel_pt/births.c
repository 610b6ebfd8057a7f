#include "source/intel_pt/births.h"

#include <errno.h>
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

/* From Linux 6.12 on, a thread that asks for short timeslices gets a busy CPU as soon as it wakes.
 * That takes no privilege, and earlier kernels ignore it. */
static void ask_for_short_timeslices(void)
{
    struct scheduling wish = {0};
    if (syscall(SYS_sched_getattr, 0, &wish, sizeof wish, 0) < 0 || wish.policy != SCHED_OTHER)
        return;
    wish.flags = RESET_ON_FORK;
    wish.runtime_ns = SHORTEST_SLICE_NS;
    syscall(SYS_sched_setattr, 0, &wish, 0);
}

int birth_alarm_open(struct birth_alarm *alarm, const struct birth_alarm_request *request,
                     struct error *err)
{
    *alarm = (struct birth_alarm){0};
    ask_for_short_timeslices();
    if (perf_access_probe(&alarm->access, request->clock, err) < 0)
        return -1;
    struct perf_event_attr attr = perf_base_attr(&(struct perf_access){0}, request->clock);
    attr.task = true;
    attr.inherit = true;
    attr.disabled = attr.enable_on_exec = request->waits_for_exec;
    alarm->ring_set = (struct ring_set){.attr = attr,
                                        .epoll_fd = request->epoll_fd,
                                        .wake_size = 1,
                                        .handle = request->handle,
                                        .context = request->context};
    if (ring_set_open(&alarm->ring_set, &alarm->access, &alarm->access.cpus, 64 * KIB) == 0)
        return 0;
    return error_set(err, "cannot follow the target's threads: %m; raise the limit on %s",
                     errno == EMFILE ? "open files (ulimit -n)" : "locked memory (ulimit -l)");
}

void birth_alarm_close(struct birth_alarm *alarm)
{
    event_set_close(&alarm->events);
    ring_set_close(&alarm->ring_set);
    vec_free(&alarm->heap);
    vec_free(&alarm->access.cpus);
}

int birth_alarm_add(struct birth_alarm *alarm, pid_t tid)
{
    return event_set_attach(&alarm->events, &alarm->ring_set.attr, &alarm->ring_set, tid);
}

void birth_alarm_drain(struct birth_alarm *alarm, uint64_t until_ns)
{
    ring_sets_merge(&alarm->ring_set, 1, until_ns, &alarm->heap);
}
