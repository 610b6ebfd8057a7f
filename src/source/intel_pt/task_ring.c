#include "source/intel_pt/task_ring.h"

#include <errno.h>

#include "base/units.h"

int task_ring_open(struct task_ring *ring, const struct task_ring_request *request,
                   struct error *err)
{
    *ring = (struct task_ring){0};
    if (perf_access_probe(&ring->access, request->clock, err) < 0)
        return -1;
    struct perf_event_attr attr = perf_base_attr(&(struct perf_access){0}, request->clock);
    attr.task = true;
    attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = request->wants_mappings;
    attr.disabled = attr.enable_on_exec = request->waits_for_exec;
    ring->ring_set = (struct ring_set){.attr = attr,
                                       .epoll_fd = request->epoll_fd,
                                       .wake_size = request->is_eager,
                                       .handle = request->handle,
                                       .context = request->context};
    if (ring_set_open(&ring->ring_set, &ring->access, &ring->access.cpus,
                      request->is_eager ? 64 * KIB : 256 * KIB) == 0)
        return 0;
    return error_set(err, "cannot follow the target's threads: %m; raise the limit on %s",
                     errno == EMFILE ? "open files (ulimit -n)" : "locked memory (ulimit -l)");
}

void task_ring_close(struct task_ring *ring)
{
    event_set_close(&ring->events);
    ring_set_close(&ring->ring_set);
    vec_free(&ring->heap);
    vec_free(&ring->access.cpus);
}

int task_ring_add(struct task_ring *ring, struct event_target target)
{
    struct perf_event_attr attr = ring->ring_set.attr;
    attr.inherit = !target.is_cgroup && target.id >= 0;
    return event_set_attach_to(&ring->events, &attr, &ring->ring_set, target);
}

void task_ring_drain(struct task_ring *ring, uint64_t until_ns)
{
    ring_sets_merge(&ring->ring_set, 1, until_ns, &ring->heap);
}
