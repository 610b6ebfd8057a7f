#include "input/perf_data/threads.h"

#include "base/units.h"

/* A thread runs on in the kernel after its exit record, and is sampled there. */
#define LINGER_NS SECOND

#define IDLE_TID 0
#define UNKNOWN_TID (-1) /* The kernel's word for a thread that has been reaped. */

struct exited {
    uint64_t time_ns;
    uint32_t thread; /* In the catalog, which has let go of the tid. */
};

static void place(struct threads *threads, struct event *event)
{
    struct catalog *catalog = threads->header->input->catalog;
    if (event->tid != IDLE_TID || event->type == EVENT_LOSS) {
        catalog_assign_thread(catalog, event);
        return;
    }
    if (!threads->idle) {
        threads->idle = (uint32_t)catalog->threads.count;
        vec_push(&catalog->threads, (struct thread){0, 0, "swapper", "swapper"});
    }
    event->thread = threads->idle;
}

static void accept(void *context, const struct event *raw)
{
    struct threads *threads = context;
    struct exited *exited = map_pointer(&threads->exited, (uint32_t)raw->tid);
    bool is_state = raw->type == EVENT_STATE;
    /* The table guesses states from samples, which is sound only if it also sees switches. The
     * idle and the unknown thread each stand for many. */
    bool is_guess = is_state && (!threads->header->events.has_switches || raw->tid <= IDLE_TID);
    if ((is_guess && raw->state.state != THREAD_GONE) ||
        (exited && exited->thread && raw->type != EVENT_SAMPLE))
        return;
    struct event event = *raw;
    naming_apply(threads->naming, &event);
    if (exited && exited->thread)
        event.thread = exited->thread;
    else
        place(threads, &event);
    if (exited)
        exited->thread = event.thread;
    if (!is_guess)
        sink_send(threads->out, &event);
}

static void add_note(void *context, const char *text)
{
    struct input *input = ((const struct threads *)context)->header->input;
    info_add_note(&input->info, catalog_text(input->catalog, text));
}

void threads_init(struct threads *threads, struct header *header, struct naming *naming,
                  struct sink out)
{
    *threads = (struct threads){.header = header, .naming = naming, .out = out};
    struct task_outputs outputs = {.sink = {accept, threads}, .notes = {add_note, threads}};
    tasks_init(&threads->tasks, outputs, CLOCK_MONOTONIC);
    threads->tasks.is_recorded = true;
}

void threads_free(struct threads *threads)
{
    map_free_objects(&threads->exited);
    tasks_free(&threads->tasks);
}

void threads_reap(struct threads *threads, pid_t tid, uint64_t time_ns)
{
    struct exited *exited = map_pointer(&threads->exited, (uint32_t)tid);
    if (!exited)
        return;
    struct task *task = tasks_find(&threads->tasks, tid);
    if (task)
        tasks_exit(&threads->tasks, task, time_ns);
    map_remove(&threads->exited, (uint32_t)tid);
    free(exited);
}

struct task *threads_get(struct threads *threads, const struct perf_record *record, bool has_tid)
{
    pid_t tid = has_tid ? MAX(record->tid, UNKNOWN_TID) : threads->first_tid ?: UNKNOWN_TID;
    struct task *task = tasks_find(&threads->tasks, tid);
    if (task)
        return task;
    threads_reap(threads, tid, record->time_ns);
    if (!threads->first_tid && tid > IDLE_TID)
        threads->first_tid = tid;
    pid_t pid = tid > IDLE_TID && record->pid > 0 ? record->pid : tid;
    const struct task *leader = tasks_find(&threads->tasks, pid);
    const char *name = record->type == PERF_RECORD_COMM ? record->name
                       : leader                         ? leader->name
                       : tid == IDLE_TID                ? "swapper"
                                                        : "[unknown]";
    return tasks_add(&threads->tasks, pid, tid, name, record->time_ns);
}

void threads_fork(struct threads *threads, const struct perf_record *record, bool is_synthesized)
{
    if (record->tid <= IDLE_TID || record->pid <= 0)
        return;
    threads_reap(threads, record->tid, record->time_ns);
    if (is_synthesized)
        threads_get(threads, record, true);
    else
        tasks_fork(&threads->tasks, record->parent_tid, record->pid, record->tid, record->time_ns);
    const struct task *child = tasks_find(&threads->tasks, record->tid);
    if (child && record->tid == record->pid)
        quota_take(&threads->header->input->catalog->quota, QUOTA_MAPPINGS,
                   child->process->code.space.count);
}

static void sweep(struct threads *threads, uint64_t time_ns)
{
    struct pid_list tids = {0};
    map_each (entry, &threads->exited)
        if (((struct exited *)entry->pointer)->time_ns + LINGER_NS < time_ns)
            vec_push(&tids, (pid_t)entry->key);
    vec_each (tid, &tids)
        threads_reap(threads, *tid, time_ns);
    vec_free(&tids);
    threads->swept_ns = time_ns;
}

void threads_exit(struct threads *threads, const struct perf_record *record)
{
    if (record->time_ns > threads->swept_ns + LINGER_NS)
        sweep(threads, record->time_ns);
    struct task *task = tasks_find(&threads->tasks, record->tid);
    if (!task || task->tid <= IDLE_TID || map_pointer(&threads->exited, (uint32_t)task->tid))
        return;
    struct exited *exited = map_object(&threads->exited, (uint32_t)task->tid, sizeof *exited);
    exited->time_ns = record->time_ns;
    tasks_set_state(&threads->tasks, task, THREAD_GONE, task->cpu, NULL, record->time_ns);
}
