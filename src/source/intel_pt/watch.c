#include "source/intel_pt/watch.h"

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

/* From Linux 6.12 on, a thread that asks for short turns gets a busy CPU as soon as it wakes. That
 * takes no privilege, and earlier kernels ignore it. */
static void ask_for_short_turns(void)
{
    struct scheduling wish = {0};
    if (syscall(SYS_sched_getattr, 0, &wish, sizeof wish, 0) < 0 || wish.policy != SCHED_OTHER)
        return;
    wish.flags = RESET_ON_FORK;
    wish.runtime_ns = SHORTEST_SLICE_NS;
    syscall(SYS_sched_setattr, 0, &wish, 0);
}

int pt_watch_open(struct pt_watch *watch, const struct pt_watch_request *request, struct error *err)
{
    *watch = (struct pt_watch){0};
    ask_for_short_turns();
    if (perf_access_probe(&watch->access, request->clock, err) < 0)
        return -1;
    struct perf_event_attr attr = perf_base_attr(&(struct perf_access){0}, request->clock);
    attr.task = true;
    attr.inherit = true;
    attr.disabled = attr.enable_on_exec = request->waits_for_exec;
    watch->ring_set = (struct ring_set){.attr = attr,
                                        .epoll_fd = request->epoll_fd,
                                        .wake_size = 1,
                                        .handle = request->handle,
                                        .context = request->context};
    if (ring_set_open(&watch->ring_set, &watch->access, &watch->access.cpus, 64 * KIB) == 0)
        return 0;
    return error_set(err, "cannot follow the target's threads: %m; raise the limit on %s",
                     errno == EMFILE ? "open files (ulimit -n)" : "locked memory (ulimit -l)");
}

void pt_watch_close(struct pt_watch *watch)
{
    event_set_close(&watch->events);
    ring_set_close(&watch->ring_set);
    vec_free(&watch->heap);
    vec_free(&watch->access.cpus);
}

int pt_watch_add(struct pt_watch *watch, pid_t tid)
{
    return event_set_attach(&watch->events, &watch->ring_set.attr, &watch->ring_set, tid);
}

void pt_watch_drain(struct pt_watch *watch, uint64_t until_ns)
{
    ring_sets_merge(&watch->ring_set, 1, until_ns, &watch->heap);
}
