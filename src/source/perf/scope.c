#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "source/perf/collector.h"

/* Threads born during the attach are found by looking again, this many times at most. */
#define ATTACH_ROUNDS 4

/* A cgroup is listed as often as half a percent of a CPU allows, within these bounds. */
#define CGROUP_REST_FACTOR 200
#define CGROUP_SHORTEST_REST_NS (20 * MILLISECOND)
#define CGROUP_LONGEST_REST_NS SECOND

int scope_open_sampled(struct collector *collector, struct event_set *set,
                       struct event_target target, struct perf_ring *ring, bool held,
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
        attr.disabled = attr.enable_on_exec = held && leads;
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
                         bool held, struct error *err)
{
    struct ring_set *ring_sets = collector->ring_sets;
    const struct sampled_event *failed = NULL;
    int result =
        event_set_attach_to(&collector->events[RINGS_SIDEBAND], &ring_sets[RINGS_SIDEBAND].attr,
                            &ring_sets[RINGS_SIDEBAND], target);
    if (result == 0 && collector->wakes_attr.size)
        result = event_set_attach_to(&collector->wake_events, &collector->wakes_attr,
                                     &ring_sets[RINGS_SIDEBAND], target);
    if (result == 0)
        result = event_set_attach_to(&collector->events[RINGS_SWITCH_OUT],
                                     &ring_sets[RINGS_SWITCH_OUT].attr,
                                     &ring_sets[RINGS_SWITCH_OUT], target);
    event_set_next_target(&collector->events[RINGS_SAMPLES]);
    vec_each (ring, &ring_sets[RINGS_SAMPLES].rings)
        if (result == 0 && ring->cpu >= 0)
            result = scope_open_sampled(collector, &collector->events[RINGS_SAMPLES], target, ring,
                                        held, &failed);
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

/* A thread that was not asked for still changes the mappings of those that were. */
static int attach_bystander(struct collector *collector, pid_t pid, pid_t tid, struct error *err)
{
    const struct ring_set *sideband = &collector->ring_sets[RINGS_SIDEBAND];
    struct perf_event_attr attr = sideband->attr;
    attr.context_switch = false;
    if (event_set_attach(&collector->events[RINGS_SIDEBAND], &attr, sideband, tid) == 0)
        return 0;
    return errno == ESRCH ? -1 : perf_explain_attach(pid, err);
}

/* Attaches to the threads of `pid` that are not in `tried`, and adds them to it. */
static int attach_process(struct collector *collector, pid_t pid, struct map *tried,
                          uint64_t time_ns, struct error *err)
{
    const struct scope *scope = &collector->config->scope;
    struct pid_list tids = {0};
    int result = 0;
    procfs_threads(pid, &tids);
    vec_each (tid, &tids) {
        if (map_number(tried, (uint32_t)*tid))
            continue;
        map_set_number(tried, (uint32_t)*tid, 1);
        bool is_bystander = scope->kind == SCOPE_THREADS && !pid_list_has(&scope->ids, *tid);
        if ((is_bystander ? attach_bystander(collector, pid, *tid, err)
                          : attach_target(collector, (struct event_target){.id = *tid}, pid, false,
                                          err)) == 0) {
            tasks_adopt(&collector->tasks, pid, *tid, time_ns);
        } else if (errno == EACCES && scope->kind != SCOPE_THREADS &&
                   !pid_list_has(&scope->ids, pid)) {
            source_note(collector->host, "%sprocess %d is not recorded: that needs root",
                        scope->kind == SCOPE_USER ? "" : "child ", pid);
            map_set_number(&collector->refused, (uint32_t)pid, 1);
            break;
        } else if (errno != ESRCH) {
            result = -1;
            break;
        }
    }
    vec_free(&tids);
    return result;
}

/* A kernel thread or a zombie has no memory, but a zombie may have threads that go on. */
static bool runs_user_code(pid_t pid)
{
    return procfs_has_memory(pid) || procfs_status_number(pid, "Threads") > 1;
}

static void add_processes_of_user(const struct collector *collector, struct pid_list *pids)
{
    struct pid_list all = {0};
    procfs_processes(&all);
    vec_each (pid, &all) {
        bool is_known = map_pointer(&collector->tasks.processes, (uint32_t)*pid) ||
                        map_number(&collector->refused, (uint32_t)*pid);
        if (!is_known && *pid != getpid() &&
            procfs_status_number(*pid, "Uid") == (long)collector->config->scope.uid &&
            runs_user_code(*pid) && !pid_list_has(pids, *pid))
            vec_push(pids, *pid);
    }
    vec_free(&all);
}

/* The states from /proc are dated before every record, so replaying those leaves the truth. */
static int attach_running(struct collector *collector, uint64_t time_ns, size_t rounds,
                          struct error *err)
{
    const struct scope *scope = &collector->config->scope;
    struct pid_list pids = {0};
    struct map tried = {0};
    vec_each (id, &scope->ids)
        vec_push(&pids, procfs_process_of(*id));
    int result = 0;
    for (size_t round = 0, before = SIZE_MAX; round < rounds && tried.count != before; round++) {
        before = tried.count;
        if (scope->kind == SCOPE_PROCESSES)
            procfs_add_descendants(&pids);
        else if (scope->kind == SCOPE_USER)
            add_processes_of_user(collector, &pids);
        for (size_t i = 0; i < pids.count && result == 0; i++)
            result = attach_process(collector, pids.items[i], &tried, time_ns, err);
    }
    vec_free(&pids);
    map_free(&tried);
    return result;
}

static void adopt_thread(struct collector *collector, pid_t tid, uint64_t time_ns)
{
    pid_t pid = tasks_find(&collector->tasks, tid) ? 0 : procfs_process_of(tid);
    if (pid > 0)
        tasks_adopt(&collector->tasks, pid, tid, time_ns);
}

static void follow_cgroup(struct collector *collector, uint64_t time_ns)
{
    struct pid_list tids = {0}, left = {0};
    struct map members = {0}, missing = {0};
    cgroup_threads(collector->config->scope.cgroup, &tids);
    vec_each (tid, &tids) {
        map_set_number(&members, (uint32_t)*tid, 1);
        if (!map_number(&collector->exited, (uint32_t)*tid))
            adopt_thread(collector, *tid, time_ns);
    }
    /* One that has only just ended still has records to come, so it must be missed twice. */
    map_each (entry, &collector->tasks.threads) {
        if (map_number(&members, entry->key))
            continue;
        if (map_number(&collector->missing, entry->key))
            vec_push(&left, (pid_t)entry->key);
        else
            map_set_number(&missing, entry->key, 1);
    }
    map_free(&collector->missing);
    collector->missing = missing;
    vec_each (tid, &left)
        tasks_exit(&collector->tasks, tasks_find(&collector->tasks, *tid), time_ns);
    vec_free(&tids);
    vec_free(&left);
    map_free(&members);
}

void scope_watch_cgroup(struct collector *collector, uint64_t now_ns)
{
    if (collector->config->scope.kind != SCOPE_CGROUP || now_ns < collector->cgroup_due_ns)
        return;
    uint64_t before_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
    follow_cgroup(collector, now_ns);
    uint64_t rest_ns = CGROUP_REST_FACTOR * (clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns);
    rest_ns = MAX(rest_ns, CGROUP_SHORTEST_REST_NS);
    collector->cgroup_due_ns = now_ns + MIN(rest_ns, CGROUP_LONGEST_REST_NS);
}

static void adopt_everyone(struct collector *collector, uint64_t time_ns)
{
    struct pid_list pids = {0}, tids = {0};
    procfs_processes(&pids);
    vec_each (pid, &pids) {
        tids.count = 0;
        procfs_threads(*pid, &tids);
        vec_each (tid, &tids)
            tasks_adopt(&collector->tasks, *pid, *tid, time_ns);
    }
    vec_free(&pids);
    vec_free(&tids);
}

static int attach_cpus(struct collector *collector, uint64_t time_ns, struct error *err)
{
    const char *cgroup = collector->config->scope.cgroup;
    struct event_target target = {cgroup ? open(cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1,
                                  cgroup};
    if (cgroup && target.id < 0)
        return error_set(err, "cannot open the cgroup %s: %m", cgroup);
    /* Taking in every thread can be slow, and samples would fill their rings meanwhile. */
    int result = attach_target(collector, target, 0, true, err);
    if (result == 0) {
        (cgroup ? follow_cgroup : adopt_everyone)(collector, time_ns);
        event_set_enable(&collector->events[RINGS_SAMPLES], true);
    }
    if (cgroup)
        close(target.id);
    return result;
}

static bool shows_chosen_thread(const void *chosen, const struct task *task,
                                enum thread_state state, uint32_t cpu)
{
    (void)state, (void)cpu;
    return pid_list_has(chosen, task->tid);
}

/* A thread is shown from when it runs on a chosen CPU until it runs on another. */
static bool shows_on_chosen_cpu(const void *scope, const struct task *task, enum thread_state state,
                                uint32_t cpu)
{
    return state == THREAD_RUNNING ? pid_list_has(&((const struct scope *)scope)->cpus, (pid_t)cpu)
                                   : !task->is_ignored;
}

int scope_attach(struct collector *collector, struct error *err)
{
    const struct source_config *config = collector->config;
    const struct scope *scope = &config->scope;
    uint64_t time_ns = clock_now_ns(config->clock);
    collector->tasks.shows = scope->kind == SCOPE_THREADS ? shows_chosen_thread
                             : scope->cpus.count          ? shows_on_chosen_cpu
                                                          : NULL;
    collector->tasks.shows_context = scope;
    if (scope->kind == SCOPE_THREADS) {
        vec_each (id, &scope->ids)
            vec_push(&collector->chosen, *id);
        collector->tasks.shows_context = &collector->chosen;
    }
    if (scope_is_whole_cpus(scope))
        return attach_cpus(collector, time_ns, err);
    bool per_thread = config->buffers.mode == BUFFERS_PER_THREAD;
    if (config->before_exec) {
        if (attach_target(collector, (struct event_target){.id = config->pid}, config->pid, true,
                          err) < 0)
            return -1;
        return per_thread ? thread_buffers_add(collector, config->pid, true, err) : 0;
    }
    if (attach_running(collector, time_ns, ATTACH_ROUNDS, err) < 0)
        return -1;
    if (!collector->tasks.threads.count && scope->kind != SCOPE_USER)
        return error_set(err, "process %d has exited; check the id with ps", config->pid);
    if (!collector->tasks.threads.count && collector->refused.count)
        return error_set(
            err,
            "no permission to record the processes of user %u; run as that user or as root (sudo)",
            scope->uid);
    /* The first buffer must work, or else the events are at fault. */
    if (per_thread && scope->ids.count && tasks_find(&collector->tasks, scope->ids.items[0]) &&
        thread_buffers_add(collector, scope->ids.items[0], false, err) < 0)
        return -1;
    if (per_thread)
        thread_buffers_update(collector);
    return 0;
}

struct task *scope_task(struct collector *collector, const struct perf_record *record)
{
    struct task *task = tasks_find(&collector->tasks, record->tid);
    if (!scope_is_whole_cpus(&collector->config->scope) || record->type == PERF_RECORD_FORK)
        return task;
    if (record->type == PERF_RECORD_EXIT)
        map_set_number(&collector->exited, (uint32_t)record->tid, record->time_ns);
    /* It may have moved into the cgroup. The idle task, and all outside our PID namespace, are 0.
     */
    if (task || record->tid <= 0 || map_number(&collector->exited, (uint32_t)record->tid))
        return task;
    tasks_adopt(&collector->tasks, record->pid, record->tid, record->time_ns);
    task = tasks_find(&collector->tasks, record->tid);
    if (!task)
        map_set_number(&collector->exited, (uint32_t)record->tid, record->time_ns);
    return task;
}

void scope_thread_ended(struct collector *collector, pid_t tid)
{
    for (size_t i = collector->chosen.count; i--;)
        if (collector->chosen.items[i] == tid)
            vec_remove(&collector->chosen, i, 1);
    if (map_pointer(&collector->thread_events, (uint32_t)tid))
        vec_push(&collector->ended, tid);
}

/* Their ids will go to other processes. */
static void forget_ended_refusals(struct collector *collector)
{
    struct map alive = {0};
    map_each (entry, &collector->refused)
        if (procfs_status_number((pid_t)entry->key, "Tgid") > 0)
            map_set_number(&alive, entry->key, 1);
    map_free(&collector->refused);
    collector->refused = alive;
}

static void forget_old_exits(struct collector *collector, uint64_t now_ns)
{
    struct map recent = {0};
    map_each (entry, &collector->exited)
        if (entry->number + SECOND > now_ns)
            map_set_number(&recent, entry->key, entry->number);
    map_free(&collector->exited);
    collector->exited = recent;
}

void scope_sweep(struct collector *collector, uint64_t now_ns)
{
    forget_old_exits(collector, now_ns);
    if (collector->config->scope.kind != SCOPE_USER)
        return;
    forget_ended_refusals(collector);
    for (size_t role = 0; role < COUNT_OF(collector->events); role++)
        event_set_prune(&collector->events[role], &collector->ring_sets[role].layouts);
    event_set_prune(&collector->wake_events, &collector->ring_sets[RINGS_SIDEBAND].layouts);
    struct error err;
    size_t before = collector->tasks.threads.count;
    if (attach_running(collector, now_ns, 1, &err) < 0)
        source_note(collector->host, "some of the user's processes are not recorded: %s", err.text);
    if (collector->tasks.threads.count == before)
        return;
    collector->threads_changed = true;
    if (collector->watches_functions)
        breakpoints_arm_all(&collector->watch.breakpoints);
}
