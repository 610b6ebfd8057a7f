#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/file.h"
#include "source/perf/collector.h"

/* For the files that are held open to name frames, and all else that comes later. */
#define SPARE_DESCRIPTORS 256

int attach_sampled_events(struct collector *collector, struct event_set *set,
                          struct event_target target, struct perf_ring *ring, bool is_disabled,
                          const struct sampled_event **failed)
{
    struct ring_set *ring_set = &collector->ring_sets[RINGS_SAMPLES];
    int leader_fd = -1;
    vec_each (event, &collector->sampled) {
        if (ring->cpu >= 0 && !sampled_event_runs_on(event, ring->cpu))
            continue;
        bool leads = event == &collector->sampled.items[event->leader];
        struct perf_event_attr attr = event->attr;
        attr.inherit = ring->cpu >= 0 && ring_set->attr.inherit;
        attr.disabled = attr.enable_on_exec = is_disabled && leads;
        attr.watermark = true;
        attr.wakeup_watermark = (uint32_t)(collector->budget.size_bytes / 4);
        *failed = event;
        int fd = event_set_open(set, &attr, target, ring, leads ? -1 : leader_fd);
        if (fd < 0)
            return -1;
        leader_fd = leads ? fd : leader_fd;
        map_set_pointer(&ring_set->layouts, vec_last(&set->events)->id, event);
        *failed = NULL;
        if (ring->fd < 0 && ring_set_map(ring_set, ring, fd, collector->budget.size_bytes) < 0)
            return -1;
    }
    return 0;
}

static int explain_wide_refusal(struct error *err)
{
    if (errno != EACCES && errno != EPERM)
        return error_set(
            err, "cannot record whole CPUs: perf_event_open failed: %m%s",
            errno == ENOENT || errno == EBADF
                ? "; is that cgroup in the hierarchy that has the perf_event controller?"
                : "");
    return error_set(err,
                     "recording whole CPUs or a cgroup needs root or CAP_PERFMON "
                     "(kernel.perf_event_paranoid is %ld); "
                     "record your own processes with -p or --uid",
                     file_read_number("/proc/sys/kernel/perf_event_paranoid", 2));
}

/* Leaves errno as the kernel gave it. `pid` is for the message, and 0 for a target that is not a
 * thread. */
static int attach_target(struct collector *collector, struct event_target target, pid_t pid,
                         bool is_disabled, struct error *err)
{
    struct ring_set *ring_sets = collector->ring_sets;
    const struct sampled_event *failed = NULL;
    int result = 0;
    if (!collector->scheduler.sees_all_sideband)
        result =
            event_set_attach_to(&collector->events[RINGS_SIDEBAND], &ring_sets[RINGS_SIDEBAND].attr,
                                &ring_sets[RINGS_SIDEBAND], target);
    if (result == 0 && !collector->scheduler.programs)
        result = event_set_attach_to(&collector->events[RINGS_SWITCH_OUT],
                                     &ring_sets[RINGS_SWITCH_OUT].attr,
                                     &ring_sets[RINGS_SWITCH_OUT], target);
    event_set_next_target(&collector->events[RINGS_SAMPLES]);
    if (result == 0 && collector->scheduler.clocks)
        result = clocks_add_thread(collector->scheduler.clocks, target.id, is_disabled);
    vec_each (ring, &ring_sets[RINGS_SAMPLES].rings)
        if (result == 0 && !collector->scheduler.clocks && ring->cpu >= 0 &&
            ring_takes(ring, target))
            result = attach_sampled_events(collector, &collector->events[RINGS_SAMPLES], target,
                                           ring, is_disabled, &failed);
    if (result == 0)
        return 0;
    int cause = errno;
    if (failed && cause != ESRCH && cause != EMFILE)
        sampled_event_explain(failed, err);
    else if (pid || cause == EMFILE)
        perf_explain_attach(pid, err);
    else
        explain_wide_refusal(err);
    errno = cause;
    return -1;
}

struct attaching {
    struct collector *collector;
    bool lacks_descriptors;
    uint64_t time_ns; /* Before every record, so replaying those corrects the states from /proc. */
};

static int attach_left_out(struct collector *collector, pid_t pid, pid_t tid, struct error *err)
{
    const struct ring_set *sideband = &collector->ring_sets[RINGS_SIDEBAND];
    struct perf_event_attr attr = sideband->attr;
    attr.context_switch = false;
    if (event_set_attach(&collector->events[RINGS_SIDEBAND], &attr, sideband, tid) == 0)
        return 0;
    return errno == ESRCH ? -1 : perf_explain_attach(pid, err);
}

static int attach_thread(void *context, pid_t pid, pid_t tid, struct error *err)
{
    struct attaching *attaching = context;
    struct collector *collector = attaching->collector;
    if ((scope_leaves_out(&collector->config->scope, tid)
             ? attach_left_out(collector, pid, tid, err)
             : attach_target(collector, (struct event_target){.id = tid}, pid, false, err)) < 0) {
        attaching->lacks_descriptors = errno == EMFILE;
        return -1;
    }
    scheduler_add_thread(collector, tid);
    tasks_adopt(collector->tasks, pid, tid, attaching->time_ns);
    return 0;
}

static int count_thread(void *count, pid_t pid, pid_t tid, struct error *err)
{
    (void)pid, (void)tid, (void)err;
    ++*(size_t *)count;
    return 0;
}

size_t attach_count_threads(struct collector *collector)
{
    size_t count = 0;
    if (!scope_is_whole_cpus(&collector->config->scope))
        target_attach_threads(collector->host->target, count_thread, &count, &(struct error){0});
    return count;
}

static size_t descriptors_for_a_thread(const struct collector *collector)
{
    const struct scheduler *scheduler = &collector->scheduler;
    const struct ring_set *ring_sets = collector->ring_sets;
    size_t sampled = collector->sampled.count * MAX(ring_sets[RINGS_SAMPLES].rings.count, 1);
    return (scheduler->sees_all_sideband ? 0 : ring_sets[RINGS_SIDEBAND].rings.count) +
           (scheduler->programs ? 0 : ring_sets[RINGS_SWITCH_OUT].rings.count) +
           (scheduler->clocks ? 0 : sampled) +
           collector->config->triggers.count * ring_sets[RINGS_HITS].rings.count;
}

/* It closes the threads' events, since listing those that are open takes a descriptor too. */
static int explain_descriptors(struct collector *collector, struct error *err)
{
    for (size_t role = 0; role < COUNT_OF(collector->events); role++)
        event_set_close(&collector->events[role]);
    size_t threads = collector->first_thread_count;
    struct pid_list open = {0};
    procfs_descriptors(getpid(), &open);
    size_t needed = open.count + threads * descriptors_for_a_thread(collector) + SPARE_DESCRIPTORS;
    vec_free(&open);
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    return error_set(err,
                     "too many open files: the limit of %ju is too low to record the target's %zu "
                     "threads; raise it as root with: ulimit -n %zu",
                     (uintmax_t)limit.rlim_cur, threads, needed);
}

static int attach_threads(struct collector *collector, uint64_t time_ns, struct error *err)
{
    struct attaching attaching = {.collector = collector, .time_ns = time_ns};
    int result = target_attach_threads(collector->host->target, attach_thread, &attaching, err);
    /* With none left, the list of threads could not be read either. */
    bool lacks_descriptors = result < 0 ? attaching.lacks_descriptors : !file_has_room(1);
    return lacks_descriptors ? explain_descriptors(collector, err) : result;
}

static int attach_cpus(struct collector *collector, uint64_t time_ns, struct error *err)
{
    struct event_target target;
    if (perf_target_cpus(&target, collector->config->scope.cgroup, err) < 0)
        return -1;
    /* Taking in every thread can be slow, and samples would fill their rings meanwhile. */
    int result = attach_target(collector, target, 0, true, err);
    if (result == 0) {
        target_adopt_all(collector->host->target, time_ns);
        map_each (entry, &collector->tasks->threads)
            scheduler_add_thread(collector, (pid_t)entry->key);
        event_set_enable(&collector->events[RINGS_SAMPLES], true);
    }
    file_close(&target.id);
    return result;
}

int attach_scope(struct collector *collector, struct error *err)
{
    const struct source_config *config = collector->config;
    const struct scope *scope = &config->scope;
    uint64_t time_ns = clock_now_ns(config->clock);
    if (scope_is_whole_cpus(scope))
        return attach_cpus(collector, time_ns, err);
    bool per_thread = collector->options->buffers.mode == BUFFERS_PER_THREAD;
    if (config->before_exec) {
        scheduler_add_thread(collector, config->pid);
        if (attach_target(collector, (struct event_target){.id = config->pid}, config->pid, true,
                          err) < 0)
            return -1;
        return per_thread ? thread_buffers_add(collector, config->pid, true, err) : 0;
    }
    if (attach_threads(collector, time_ns, err) < 0)
        return -1;
    if (!collector->tasks->threads.count && scope->kind != SCOPE_USER)
        return error_set(err, "process %d has exited; check the id with ps", config->pid);
    if (!collector->tasks->threads.count && target_was_refused(collector->host->target))
        return error_set(
            err,
            "no permission to record the processes of user %u; run as that user or as root (sudo)",
            scope->uid);
    /* The first buffer must work, or else the events are at fault. */
    if (per_thread && scope->ids.count && tasks_find(collector->tasks, scope->ids.items[0]) &&
        thread_buffers_add(collector, scope->ids.items[0], false, err) < 0)
        return -1;
    if (per_thread)
        thread_buffers_update(collector);
    return 0;
}

bool attach_cpus_again(struct collector *collector)
{
    const struct scope *scope = &collector->config->scope;
    for (unsigned role = 0; role < RING_ROLE_COUNT; role++)
        vec_each (ring, &collector->ring_sets[role].rings)
            ring->is_offline = ring->cpu >= 0 && !pid_list_has(&collector->cpus.online, ring->cpu);
    struct error err;
    int result = scheduler_attach(collector, &err);
    if (result == 0 && scope_is_whole_cpus(scope)) {
        for (size_t role = 0; role < COUNT_OF(collector->events); role++)
            event_set_empty(&collector->events[role]);
        map_free(&collector->ring_sets[RINGS_SAMPLES].layouts);
        struct event_target target;
        result = perf_target_cpus(&target, scope->cgroup, &err)
                     ?: attach_target(collector, target, 0, false, &err);
        file_close(&target.id);
        event_set_enable(&collector->events[RINGS_SWITCH_OUT], !collector->scheduler.is_busy);
    }
    if (result < 0)
        source_note(collector->host, "some CPUs are not recorded since one came online: %s",
                    err.text);
    return collector->scheduler.notice_attr.size || scope_is_whole_cpus(scope);
}

void attach_new_processes(struct collector *collector, uint64_t now_ns)
{
    for (size_t role = 0; role < COUNT_OF(collector->events); role++)
        event_set_prune(&collector->events[role], &collector->ring_sets[role].layouts);
    struct error err;
    struct attaching attaching = {.collector = collector, .time_ns = now_ns};
    if (target_attach_threads(collector->host->target, attach_thread, &attaching, &err) < 0)
        source_note(collector->host, "some of the user's processes are not recorded: %s", err.text);
}
