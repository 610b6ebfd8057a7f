#include "gdb_remote/tracing.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "target/cgroups.h"

/* It runs at the TSC's own pace, so one straight line converts the two. */
#define CLOCK CLOCK_MONOTONIC_RAW

#define LIMIT_REACHED \
    "the process trace size limit has been reached. Consider retracing with a higher limit."

void tracing_open(struct tracing *tracing)
{
    *tracing = (struct tracing){.fd = epoll_create1(EPOLL_CLOEXEC)};
    tracing->is_supported =
        pt_collector_open(&tracing->collector, CLOCK, tracing->fd, &tracing->why_unsupported) == 0;
    tracing->collector.is_paused = true;
}

static void stop_process_tracing(struct tracing *tracing)
{
    task_ring_close(&tracing->watch);
    map_free(&tracing->known_threads);
    tracing->traces_process = tracing->uses_cgroup = tracing->has_thread_error = false;
}

static void stop_all(struct tracing *tracing)
{
    pt_collector_remove_all(&tracing->collector);
    stop_process_tracing(tracing);
}

void tracing_close(struct tracing *tracing)
{
    stop_all(tracing);
    pt_collector_close(&tracing->collector);
    vec_free(&tracing->cpu_info);
    close(tracing->fd);
}

void tracing_set_process(struct tracing *tracing, pid_t pid)
{
    if (pid != tracing->pid)
        stop_all(tracing);
    tracing->pid = pid;
}

void tracing_set_running(struct tracing *tracing, bool is_running)
{
    if (!tracing->is_supported)
        return;
    if (is_running)
        pt_collector_resume(&tracing->collector);
    else
        pt_collector_pause(&tracing->collector, 0);
}

static int add_process_thread(struct tracing *tracing, pid_t tid, struct error *err)
{
    map_set_number(&tracing->known_threads, (uint32_t)tid, 1);
    struct pt_thread_request request = {.pid = tracing->pid, .tid = tid};
    if (pt_collector_thread(&tracing->collector, tid) ||
        pt_collector_add_thread(&tracing->collector, request, err) == 0 || errno == ESRCH)
        return 0;
    if (errno == ENOSPC)
        return error_set(err, "Thread %d can't be traced as " LIMIT_REACHED, tid);
    return error_set(err, "Thread %d can't be traced: %s", tid, err->text);
}

static void add_if_new(struct tracing *tracing, pid_t tid)
{
    struct error why;
    if (map_number(&tracing->known_threads, (uint32_t)tid) ||
        add_process_thread(tracing, tid, &why) == 0 || tracing->has_thread_error)
        return;
    tracing->has_thread_error = true;
    tracing->thread_error = why;
}

static void remove_thread(struct tracing *tracing, pid_t tid)
{
    pt_collector_remove_thread(&tracing->collector, tid);
    map_remove(&tracing->known_threads, (uint32_t)tid);
}

/* Reads the threads from /proc, for what perf's records miss: lost records, an exec, or the end of
 * a thread that is traced on its own. */
static void rescan_threads(struct tracing *tracing)
{
    struct pid_list tids = {0};
    pt_collector_list_threads(&tracing->collector, &tids);
    vec_each (tid, &tids)
        if (!procfs_live_task(tracing->pid, *tid, &(struct procfs_task){0}))
            remove_thread(tracing, *tid);
    tids.count = 0;
    if (tracing->traces_process)
        procfs_threads(tracing->pid, &tids);
    vec_each (tid, &tids)
        add_if_new(tracing, *tid);
    vec_free(&tids);
}

static void take_record(void *context, const struct perf_ring *from,
                        const struct perf_record *record)
{
    struct tracing *tracing = context;
    (void)from;
    if (record->type == PERF_RECORD_LOST)
        rescan_threads(tracing);
    else if (record->pid == tracing->pid && record->type == PERF_RECORD_FORK)
        add_if_new(tracing, record->tid);
    else if (record->pid == tracing->pid && record->type == PERF_RECORD_EXIT)
        remove_thread(tracing, record->tid);
}

void tracing_update(struct tracing *tracing)
{
    if (!tracing->is_supported)
        return;
    pt_collector_drain(&tracing->collector);
    if (tracing->traces_process)
        task_ring_drain(&tracing->watch, UINT64_MAX);
    if (tracing->collector.is_paused && tracing->pid)
        rescan_threads(tracing);
}

static int choose_setup(const struct tracing *tracing, const struct trace_request *request,
                        struct pt_setup *setup, struct error *err)
{
    const struct pt_pmu *pmu = &tracing->collector.pmu;
    uint64_t size = request->buffer_size.value;
    if (!request->buffer_size.is_given)
        return error_set(err, "Invalid request: it has no \"iptTraceSize\"");
    if (!buffer_size_is_valid(size, PT_SMALLEST_BUFFER))
        return error_set(
            err,
            "The intel pt trace size must be a power of 2 greater than or equal to 4096 "
            "(2^12) bytes, and at most 1 GiB. It was %" PRIu64 ".",
            size);
    if (request->psb_period.is_given && !pt_pmu_has_psb_period(pmu, request->psb_period.value))
        return error_set(err, "Invalid psb_period. Valid values are: %s.",
                         pt_pmu_psb_periods(pmu).text);
    /* LLDB cannot be told the clock ratios that finer timing needs, and it gives a core's trace to
     * threads by whole sync points, so it is best served by the shortest period. */
    struct pt_packet_choice packets = {request->wants_tsc || request->is_per_core ? PT_TIMING_TSC
                                                                                  : PT_TIMING_OFF,
                                       true, request->psb_period.value};
    *setup = (struct pt_setup){pt_pmu_config(pmu, packets, size), size, false};
    return 0;
}

static int add_own_thread(struct tracing *tracing, pid_t tid, const struct pt_setup *setup,
                          struct error *err)
{
    if (!procfs_live_task(tracing->pid, tid, &(struct procfs_task){0}))
        return error_set(err, "Thread %d is not part of the target process", tid);
    if (tracing->collector.cores.count || pt_collector_thread(&tracing->collector, tid))
        return error_set(err, "Thread %d already traced. To change its parameters, stop %s first",
                         tid, tracing->collector.cores.count ? "process tracing" : "its trace");
    struct pt_thread_request request = {tracing->pid, tid, false, setup};
    return pt_collector_add_thread(&tracing->collector, request, err) < 0
               ? error_set(err, "Thread %d can't be traced: %s", tid, err->text)
               : 0;
}

static int start_threads(struct tracing *tracing, const struct pid_list *tids,
                         const struct pt_setup *setup, struct error *err)
{
    for (size_t i = 0; i < tids->count; i++) {
        if (add_own_thread(tracing, tids->items[i], setup, err) == 0)
            continue;
        while (i--)
            pt_collector_remove_thread(&tracing->collector, tids->items[i]);
        return -1;
    }
    return 0;
}

static int start_by_thread(struct tracing *tracing, struct error *err)
{
    struct task_ring_request watching = {.clock = CLOCK,
                                         .epoll_fd = tracing->fd,
                                         .is_eager = true,
                                         .handle = take_record,
                                         .context = tracing};
    int result = task_ring_open(&tracing->watch, &watching, err);
    struct pid_list tids = {0};
    procfs_threads(tracing->pid, &tids);
    for (size_t i = 0; i < tids.count && result == 0; i++) {
        if (task_ring_add(&tracing->watch, (struct event_target){.id = tids.items[i]}) == 0)
            result = add_process_thread(tracing, tids.items[i], err);
        else if (errno != ESRCH)
            result = perf_explain_attach(tracing->pid, err);
    }
    vec_each (tid, &tids)
        if (result < 0 && map_number(&tracing->collector.budget.threads, (uint32_t)*tid))
            pt_collector_remove_thread(&tracing->collector, *tid);
    vec_free(&tids);
    tracing->traces_process = true;
    if (result < 0)
        stop_process_tracing(tracing);
    return result;
}

/* NULL if the process is in none but the root of the unified hierarchy. */
static char *find_cgroup(pid_t pid)
{
    char *path = procfs_cgroup(pid, NULL);
    char *folder = path && path[1] ? cgroup_folder(path + 1, &(struct error){0}) : NULL;
    free(path);
    return folder;
}

static int start_by_core(struct tracing *tracing, bool may_filter, struct error *err)
{
    struct pt_collector *collector = &tracing->collector;
    struct perf_access access;
    char *cgroup = may_filter ? find_cgroup(tracing->pid) : NULL;
    int result = perf_access_probe(&access, CLOCK, err);
    /* The filter only saves room, so a kernel without it is no reason to fail. */
    tracing->uses_cgroup =
        result == 0 && cgroup && pt_collector_add_cores(collector, &access.cpus, cgroup, err) == 0;
    if (result == 0 && !tracing->uses_cgroup &&
        pt_collector_add_cores(collector, &access.cpus, NULL, err) < 0)
        result = errno == ENOSPC
                     ? error_set(err, "The process can't be traced because " LIMIT_REACHED)
                     : error_set(err, "The process can't be traced: %s", err->text);
    vec_free(&access.cpus);
    free(cgroup);
    return result;
}

int tracing_start(struct tracing *tracing, const struct trace_request *request, struct error *err)
{
    struct pt_collector *collector = &tracing->collector;
    struct pt_setup setup;
    if (choose_setup(tracing, request, &setup, err) < 0)
        return -1;
    if (request->has_tids && request->is_per_core)
        return error_set(err, "Per-cpu tracing is for a whole process, so it takes no \"tids\"");
    if (request->has_tids)
        return start_threads(tracing, &request->tids, &setup, err);
    if (tracing->traces_process || collector->cores.count)
        return error_set(err, "Process currently traced. Stop process tracing first");
    if (request->is_per_core && collector->threads.count)
        return error_set(err, "Threads currently traced. Stop tracing them first.");
    pt_collector_share(collector, setup,
                       request->size_limit.is_given ? MAX(request->size_limit.value, 1) : 0,
                       PT_BUFFER_WORDS);
    return request->is_per_core ? start_by_core(tracing, !request->is_unfiltered, err)
                                : start_by_thread(tracing, err);
}

int tracing_stop(struct tracing *tracing, const struct trace_request *request, struct error *err)
{
    struct pt_collector *collector = &tracing->collector;
    if (!request->has_tids) {
        stop_all(tracing);
        return 0;
    }
    if (collector->cores.count)
        return error_set(err,
                         "Can't stop tracing an individual thread when per-cpu process tracing "
                         "is enabled.");
    int result = 0;
    vec_each (tid, &request->tids) {
        if (result == 0 && !pt_collector_thread(collector, *tid))
            result = error_set(err, "Thread %d not currently traced", *tid);
        pt_collector_remove_thread(collector, *tid);
    }
    return result;
}
