#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/units.h"
#include "source/intel_pt/tracer.h"
#include "target/cgroups.h"
#include "target/permissions.h"

/* Threads born during the attach are found by looking again, this many times at most. */
#define ATTACH_ROUNDS 4

/* Past this many, untraced threads are only counted. */
#define MAX_NAMED 8

#define SWEEP_NS SECOND

/* Keeps the latest, within --last and half of --memory, and the thread that a snapshot is for. */
static void trim_ended(struct pt_tracer *tracer, uint64_t now_ns)
{
    if (tracer->is_copying)
        return;
    size_t count = 0, spared = 0;
    for (; count < tracer->ended.count; count++) {
        struct ended_trace *ended = &tracer->ended.items[count];
        bool fits = tracer->ended_bytes <= tracer->config->memory_bytes / 2 ||
                    ended == vec_last(&tracer->ended);
        if (fits && minus(now_ns, ended->end_ns) <= tracer->config->last_ns)
            break;
        if (ended->tid == tracer->trigger_tid) {
            tracer->ended.items[spared++] = *ended;
            continue;
        }
        tracer->ended_bytes -= ended->bytes.capacity + sizeof *ended;
        vec_free(&ended->bytes);
    }
    vec_remove(&tracer->ended, spared, count - spared);
}

static void retire(struct pt_tracer *tracer, pid_t tid, uint64_t time_ns)
{
    map_remove(&tracer->untraced, (uint32_t)tid);
    struct pt_thread *thread = pt_collector_thread(&tracer->collector, tid);
    if (!thread)
        return;
    struct ended_trace ended = {thread->pid, tid, MIN(time_ns, tracer->frozen_ns ?: time_ns), {0}};
    aux_buffer_pause(&thread->buffer);
    aux_buffer_read(&thread->buffer, &ended.bytes);
    tracer->was_obstructed |= thread->buffer.was_obstructed;
    pt_collector_remove_thread(&tracer->collector, tid);
    vec_push(&tracer->ended, ended);
    tracer->ended_bytes += ended.bytes.capacity + sizeof ended;
    trim_ended(tracer, ended.end_ns);
    tracer->needs_review |= tracer->untraced.count; /* One of those can have its room. */
}

static bool lacks_trace(const struct pt_tracer *tracer, pid_t tid)
{
    const struct scope *scope = &tracer->config->scope;
    return !tracer_is_per_core(tracer) && !pt_collector_thread(&tracer->collector, tid) &&
           (scope->kind != SCOPE_THREADS || pid_list_has(&scope->ids, tid));
}

/* Leaves errno as the collector did. */
static void start_thread(struct pt_tracer *tracer, const struct task *task)
{
    struct error why;
    struct pt_thread_request request = {.pid = task->process->pid, .tid = task->tid};
    if (pt_collector_add_thread(&tracer->collector, request, &why) == 0) {
        map_remove(&tracer->untraced, (uint32_t)task->tid);
        errno = 0;
        return;
    }
    int cause = errno;
    if (cause != ESRCH && !map_number(&tracer->untraced, (uint32_t)task->tid)) {
        map_set_number(&tracer->untraced, (uint32_t)task->tid, 1);
        if (++tracer->untraced_count <= MAX_NAMED)
            source_note(tracer->host, "thread %d (%s) has no Intel PT trace: %s", task->tid,
                        task->name, why.text);
    }
    errno = cause;
}

/* Makes the traces match the tasks. */
static void review(struct pt_tracer *tracer, uint64_t now_ns)
{
    struct pid_list tids = {0};
    pt_collector_list_threads(&tracer->collector, &tids);
    vec_each (tid, &tids)
        if (!tasks_find(&tracer->tasks, *tid))
            retire(tracer, *tid, now_ns);
    tids.count = 0;
    map_each (entry, &tracer->tasks.threads)
        if (lacks_trace(tracer, (pid_t)entry->key))
            vec_push(&tids, (pid_t)entry->key);
    pid_list_sort(&tids); /* Older threads have the first claim. */
    bool is_full = false;
    vec_each (tid, &tids) {
        if (is_full && map_number(&tracer->untraced, (uint32_t)*tid))
            continue;
        start_thread(tracer, tasks_find(&tracer->tasks, *tid));
        is_full = errno && errno != ESRCH;
    }
    vec_free(&tids);
    tracer->needs_review = false;
}

static struct task *adopt(struct pt_tracer *tracer, pid_t pid, pid_t tid, uint64_t time_ns)
{
    bool is_new = !map_pointer(&tracer->tasks.processes, (uint32_t)pid);
    tasks_adopt(&tracer->tasks, pid, tid, time_ns);
    struct task *task = tasks_find(&tracer->tasks, tid);
    if (task && is_new)
        pt_spaces_add_process(&tracer->spaces, task->process, time_ns);
    return task;
}

static void take_birth(struct pt_tracer *tracer, const struct perf_record *record)
{
    if (tasks_find(&tracer->tasks, record->tid))
        return;
    /* The thread is running already, and finding its process's code can take a while. */
    struct pt_thread_request request = {.pid = record->pid, .tid = record->tid};
    if (lacks_trace(tracer, record->tid) &&
        pt_collector_add_thread(&tracer->collector, request, &(struct error){0}) < 0)
        tracer->needs_review |= errno != ESRCH;
    bool is_new = !map_pointer(&tracer->tasks.processes, (uint32_t)record->pid);
    tasks_fork(&tracer->tasks, record->parent_tid, record->pid, record->tid, record->time_ns);
    if (is_new)
        pt_spaces_add_process(&tracer->spaces, tasks_find(&tracer->tasks, record->tid)->process,
                              record->time_ns);
}

static void take_record(void *context, const struct perf_ring *from,
                        const struct perf_record *record)
{
    struct pt_tracer *tracer = context;
    tracer->needs_resync |= record->type == PERF_RECORD_LOST;
    if (record->type == PERF_RECORD_LOST || record->tid <= 0)
        return;
    struct task *task = tasks_find(&tracer->tasks, record->tid);
    if (record->type == PERF_RECORD_FORK) {
        take_birth(tracer, record);
    } else if (record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC) {
        tasks_exec(&tracer->tasks, record->pid, record->name, (uint32_t)from->cpu, record->time_ns);
        if (tracer->config->before_exec && !tracer->exec_ns)
            tracer->exec_ns = record->time_ns;
        tracer->needs_review = true;
    } else if (record->type == PERF_RECORD_COMM && task) {
        tasks_rename(&tracer->tasks, task, record->name, record->time_ns);
    } else if (record->type == PERF_RECORD_MMAP2 &&
               (task = task ?: adopt(tracer, record->pid, record->tid, record->time_ns))) {
        pt_spaces_map(&tracer->spaces, &tracer->tasks, task, &record->file, record->time_ns);
    } else if (record->type == PERF_RECORD_EXIT && task) {
        retire(tracer, record->tid, record->time_ns);
        tasks_exit(&tracer->tasks, task, record->time_ns);
    }
}

/* Adds the threads of `pid` that are not in `tried`. */
static int attach_process(struct pt_tracer *tracer, pid_t pid, struct map *tried, struct error *err)
{
    struct pid_list tids = {0};
    int result = 0;
    procfs_threads(pid, &tids);
    for (size_t i = 0; i < tids.count && result == 0; i++) {
        pid_t tid = tids.items[i];
        if (map_number(tried, (uint32_t)tid))
            continue;
        map_set_number(tried, (uint32_t)tid, 1);
        /* The sampler tells of a child that is out of reach. */
        if (pt_watch_add(&tracer->watch, (struct event_target){.id = tid}) == 0)
            adopt(tracer, pid, tid, 0);
        else if (errno != ESRCH &&
                 (errno != EACCES || pid_list_has(&tracer->config->scope.ids, tid)))
            result = perf_explain_attach(pid, err);
    }
    vec_free(&tids);
    return result;
}

static int attach_running(struct pt_tracer *tracer, struct error *err)
{
    const struct scope *scope = &tracer->config->scope;
    struct pid_list pids = {0};
    struct map tried = {0};
    vec_each (id, &scope->ids)
        vec_push(&pids, procfs_process_of(*id));
    int result = 0;
    for (size_t round = 0, before = SIZE_MAX; round < ATTACH_ROUNDS && tried.count != before;
         round++) {
        before = tried.count;
        if (scope->kind == SCOPE_PROCESSES)
            procfs_add_descendants(&pids);
        for (size_t i = 0; i < pids.count && result == 0; i++)
            result = attach_process(tracer, pids.items[i], &tried, err);
    }
    vec_free(&pids);
    map_free(&tried);
    return result;
}

/* A process may enter a cgroup at any time, and there is no record of that. */
static void adopt_scope(struct pt_tracer *tracer)
{
    struct pid_list pids = {0}, tids = {0};
    if (tracer->config->scope.cgroup)
        cgroup_threads(tracer->config->scope.cgroup, &tids);
    else
        procfs_processes(&pids);
    vec_each (pid, &pids)
        procfs_threads(*pid, &tids);
    vec_each (tid, &tids) {
        pid_t pid = tasks_find(&tracer->tasks, *tid) ? 0 : procfs_process_of(*tid);
        if (pid > 0)
            adopt(tracer, pid, *tid, 0);
    }
    vec_free(&pids);
    vec_free(&tids);
}

static int attach_cpus(struct pt_tracer *tracer, struct error *err)
{
    const char *cgroup = tracer->config->scope.cgroup;
    struct event_target target = {cgroup ? open(cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1,
                                  cgroup};
    int result = pt_watch_add(&tracer->watch, target);
    if (result < 0 && is_denial(errno))
        error_fill(err, false, "no permission to trace whole cores: %s",
                   diagnosis_text(diagnose_perf(errno, PERF_USE_CPUS)).text);
    else if (result < 0)
        error_fill(err, false, "cannot trace whole cores: perf_event_open failed: %m");
    else
        adopt_scope(tracer);
    if (target.id >= 0)
        close(target.id);
    return result;
}

static void ignore_event(void *context, const struct event *event)
{
    (void)context, (void)event;
}

int follow_attach(struct pt_tracer *tracer, struct error *err)
{
    const struct source_config *config = tracer->config;
    tracer->quiet_host = *tracer->host;
    tracer->quiet_host.sink = (struct sink){ignore_event, NULL};
    tasks_init(&tracer->tasks, &tracer->quiet_host);
    struct pt_watch_request request = {.clock = config->clock,
                                       .epoll_fd = tracer->source.fd,
                                       .is_eager = !tracer_is_per_core(tracer),
                                       .wants_mappings = true,
                                       .waits_for_exec = config->before_exec,
                                       .handle = take_record,
                                       .context = tracer};
    if (pt_watch_open(&tracer->watch, &request, err) < 0)
        return -1;
    if (scope_is_whole_cpus(&config->scope))
        return attach_cpus(tracer, err);
    if (!config->before_exec)
        return attach_running(tracer, err);
    tasks_add(&tracer->tasks, config->pid, config->pid, "", 0);
    return pt_watch_add(&tracer->watch, (struct event_target){.id = config->pid}) < 0
               ? perf_explain_attach(config->pid, err)
               : 0;
}

int follow_start_threads(struct pt_tracer *tracer, struct error *err)
{
    const struct source_config *config = tracer->config;
    struct task *first = tasks_find(&tracer->tasks, config->scope.ids.items[0]);
    map_each (entry, &tracer->tasks.threads) /* A main thread may have exited before the others. */
        if (!first && lacks_trace(tracer, (pid_t)entry->key))
            first = entry->pointer;
    if (!first)
        return error_set(err, "process %d has exited; check the id with ps", config->pid);
    struct pt_thread_request request = {first->process->pid, first->tid, config->before_exec, NULL};
    if (pt_collector_add_thread(&tracer->collector, request, err) < 0)
        return -1;
    review(tracer, tracer->began_ns);
    return 0;
}

static void resync(struct pt_tracer *tracer, uint64_t now_ns)
{
    tasks_resync(&tracer->tasks, now_ns);
    map_each (entry, &tracer->tasks.processes)
        pt_spaces_add_process(&tracer->spaces, entry->pointer, now_ns);
    tracer->needs_resync = false;
    tracer->needs_review = true;
}

void follow_catch_up(struct pt_tracer *tracer, uint64_t now_ns)
{
    pt_watch_drain(&tracer->watch, now_ns);
    if (tracer->needs_resync)
        resync(tracer, now_ns);
    if (tracer->needs_review)
        review(tracer, now_ns);
    if (tracer->is_copying && tracer->config->scope.cgroup)
        adopt_scope(tracer);
    tracer->tasks.bare_waits.count = 0; /* Their stacks are the sampler's business. */
    /* A trigger's snapshot reaches back from the trigger. */
    if (now_ns - tracer->swept_ns < SWEEP_NS || tracer->frozen_ns)
        return;
    tracer->swept_ns = now_ns;
    trim_ended(tracer, now_ns);
    pt_spaces_sweep(&tracer->spaces, &tracer->tasks, now_ns, tracer->config->last_ns);
    module_cache_sweep(tracer->tasks.modules);
    if (tracer->config->scope.cgroup)
        adopt_scope(tracer);
}

void follow_free(struct pt_tracer *tracer)
{
    pt_watch_close(&tracer->watch);
    pt_spaces_free(&tracer->spaces);
    if (tracer->tasks.modules)
        tasks_free(&tracer->tasks);
    vec_each (ended, &tracer->ended)
        vec_free(&ended->bytes);
    vec_free(&tracer->ended);
    map_free(&tracer->untraced);
}
