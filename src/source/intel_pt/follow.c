#include <errno.h>

#include "base/units.h"
#include "source/intel_pt/tracer.h"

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
    tracer->needs_sync |= tracer->untraced.count; /* One of those can have its room. */
}

static bool lacks_trace(const struct pt_tracer *tracer, pid_t tid)
{
    return !tracer_is_per_core(tracer) && !pt_collector_thread(&tracer->collector, tid) &&
           !scope_leaves_out(&tracer->config->scope, tid);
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
static void sync_traces(struct pt_tracer *tracer, uint64_t now_ns)
{
    struct pid_list tids = {0};
    pt_collector_list_threads(&tracer->collector, &tids);
    /* The table may not have heard of a new thread yet. */
    vec_each (tid, &tids)
        if (!tasks_find(tracer->tasks, *tid) && !procfs_has_memory(*tid))
            retire(tracer, *tid, now_ns);
    tids.count = 0;
    map_each (entry, &tracer->tasks->threads)
        if (lacks_trace(tracer, (pid_t)entry->key))
            vec_push(&tids, (pid_t)entry->key);
    pid_list_sort(&tids); /* Older threads have the first claim. */
    bool is_full = false;
    vec_each (tid, &tids) {
        if (is_full && map_number(&tracer->untraced, (uint32_t)*tid))
            continue;
        start_thread(tracer, tasks_find(tracer->tasks, *tid));
        is_full = errno && errno != ESRCH;
    }
    vec_free(&tids);
    tracer->needs_sync = false;
}

/* A new thread is running already, so its trace does not wait for the sampler to report it. */
static void take_record(void *context, const struct perf_ring *from,
                        const struct perf_record *record)
{
    (void)from;
    struct pt_tracer *tracer = context;
    if (record->type == PERF_RECORD_FORK && lacks_trace(tracer, record->tid))
        pt_collector_add_thread(&tracer->collector,
                                (struct pt_thread_request){.pid = record->pid, .tid = record->tid},
                                &(struct error){0});
    else if (record->type == PERF_RECORD_EXIT)
        retire(tracer, record->tid, record->time_ns);
}

void follow_change(struct source *source, const struct task_change *change)
{
    struct pt_tracer *tracer = (struct pt_tracer *)source;
    pt_spaces_follow(&tracer->spaces, change);
    if (change->kind == TASK_EXEC && tracer->config->before_exec && !tracer->exec_ns)
        tracer->exec_ns = change->time_ns;
    if (change->kind == TASK_ENDED)
        retire(tracer, change->task->tid, change->time_ns);
    else if (change->kind != TASK_MAPPED)
        tracer->needs_sync |= lacks_trace(tracer, change->task->tid);
}

static int watch_thread(void *context, pid_t pid, pid_t tid, struct error *err)
{
    struct pt_tracer *tracer = context;
    if (!lacks_trace(tracer, tid))
        return 0;
    if (birth_alarm_add(&tracer->births, tid) < 0)
        return errno == ESRCH ? -1 : perf_explain_attach(pid, err);
    if (!tracer->first_thread_count++)
        tracer->first_thread =
            (struct pt_thread_request){pid, tid, tracer->config->before_exec, NULL};
    return 0;
}

int follow_attach(struct pt_tracer *tracer, struct error *err)
{
    const struct source_config *config = tracer->config;
    struct birth_alarm_request request = {config->clock, tracer->source.fd, config->before_exec,
                                          take_record, tracer};
    if (birth_alarm_open(&tracer->births, &request, err) < 0)
        return -1;
    if (tracer_is_per_core(tracer))
        return 0;
    if (target_attach_threads(tracer->host->target, watch_thread, tracer, err) < 0)
        return -1;
    return tracer->first_thread_count
               ? 0
               : error_set(err, "process %d has exited; check the id with ps", config->pid);
}

void follow_catch_up(struct pt_tracer *tracer, uint64_t now_ns)
{
    birth_alarm_drain(&tracer->births, now_ns);
    if (tracer->needs_sync)
        sync_traces(tracer, now_ns);
    /* A trigger's snapshot reaches back from the trigger. */
    if (now_ns - tracer->swept_ns < SWEEP_NS || tracer->frozen_ns || tracer->is_copying)
        return;
    tracer->swept_ns = now_ns;
    trim_ended(tracer, now_ns);
    pt_spaces_sweep(&tracer->spaces, tracer->tasks, now_ns, tracer->config->last_ns);
}

void follow_free(struct pt_tracer *tracer)
{
    birth_alarm_close(&tracer->births);
    pt_spaces_free(&tracer->spaces);

    vec_each (ended, &tracer->ended)
        vec_free(&ended->bytes);
    vec_free(&tracer->ended);
    map_free(&tracer->untraced);
}
