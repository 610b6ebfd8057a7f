#include "target/target.h"

#include <errno.h>
#include <unistd.h>

#include "base/units.h"
#include "target/cgroups.h"

/* Threads born during the attach are found by listing again, this many times at most. */
#define ATTACH_ROUNDS 4

/* A cgroup is listed as often as half a percent of a CPU allows, within these bounds. */
#define CGROUP_REST_FACTOR 200
#define CGROUP_SHORTEST_REST_NS (20 * MILLISECOND)
#define CGROUP_LONGEST_REST_NS SECOND

#define SWEEP_NS SECOND

struct target {
    const struct scope *scope;
    struct task_outputs out;
    struct tasks tasks;
    struct map chosen;  /* With -t, the threads that have not ended: an id can pass to another. */
    struct map exited;  /* By tid: when. */
    struct map refused; /* By pid. */
    struct map missing; /* The threads that the cgroup did not list the last time. */
    uint64_t cgroup_due_ns, cgroup_cost_ns, swept_at_ns;
};

static bool shows_chosen_thread(const void *context, const struct task *task,
                                enum thread_state state, uint32_t cpu)
{
    (void)state, (void)cpu;
    return map_number(&((const struct target *)context)->chosen, (uint32_t)task->tid);
}

/* A thread is shown from when it runs on a chosen CPU until it runs on another. */
static bool shows_on_chosen_cpu(const void *context, const struct task *task,
                                enum thread_state state, uint32_t cpu)
{
    const struct scope *scope = ((const struct target *)context)->scope;
    return state == THREAD_RUNNING ? pid_list_has(&scope->cpus, (pid_t)cpu) : !task->is_ignored;
}

static void pass_on(void *context, const struct task_change *change)
{
    struct target *target = context;
    if (change->kind == TASK_ENDED)
        map_remove(&target->chosen, (uint32_t)change->task->tid);
    target->out.listen(target->out.context, change);
}

struct target *target_new(const struct scope *scope, struct task_outputs out, clockid_t clock)
{
    struct target *target = must_calloc(1, sizeof *target);
    *target = (struct target){.scope = scope, .out = out};
    tasks_init(&target->tasks, (struct task_outputs){out.sink, out.notes, pass_on, target}, clock);
    target->tasks.shows_context = target;
    if (scope->kind == SCOPE_THREADS) {
        target->tasks.shows = shows_chosen_thread;
        vec_each (id, &scope->ids)
            map_set_number(&target->chosen, (uint32_t)*id, 1);
    } else if (scope->cpus.count) {
        target->tasks.shows = shows_on_chosen_cpu;
    }
    return target;
}

void target_free(struct target *target)
{
    if (!target)
        return;
    tasks_free(&target->tasks);
    map_free(&target->chosen);
    map_free(&target->exited);
    map_free(&target->refused);
    map_free(&target->missing);
    free(target);
}

struct tasks *target_tasks(struct target *target)
{
    return &target->tasks;
}

/* Attaches to the threads of `pid` that are not in `tried`, and adds them to it. */
static int attach_process(struct target *target, pid_t pid, struct map *tried,
                          thread_attacher *attach, void *context, struct error *err)
{
    const struct scope *scope = target->scope;
    struct pid_list tids = {0};
    int result = 0;
    procfs_threads(pid, &tids);
    vec_each (tid, &tids) {
        if (map_number(tried, (uint32_t)*tid))
            continue;
        map_set_number(tried, (uint32_t)*tid, 1);
        if (attach(context, pid, *tid, err) == 0 || errno == ESRCH)
            continue;
        if (errno == EACCES && scope->kind != SCOPE_THREADS && !pid_list_has(&scope->ids, pid)) {
            note_send(target->out.notes, "%sprocess %d is not recorded: that needs root",
                      scope->kind == SCOPE_USER ? "" : "child ", pid);
            map_set_number(&target->refused, (uint32_t)pid, 1);
        } else {
            result = -1;
        }
        break;
    }
    vec_free(&tids);
    return result;
}

/* A kernel thread or a zombie has no memory, but a zombie may have threads that go on. */
static bool runs_user_code(pid_t pid)
{
    return procfs_has_memory(pid) || procfs_status_number(pid, "Threads") > 1;
}

static void add_processes_of_user(const struct target *target, struct pid_list *pids)
{
    struct pid_list all = {0};
    procfs_processes(&all);
    vec_each (pid, &all) {
        bool is_known = tasks_find_process(&target->tasks, *pid) ||
                        map_number(&target->refused, (uint32_t)*pid);
        if (!is_known && *pid != getpid() &&
            procfs_status_number(*pid, "Uid") == (long)target->scope->uid && runs_user_code(*pid) &&
            !pid_list_has(pids, *pid))
            vec_push(pids, *pid);
    }
    vec_free(&all);
}

int target_attach_threads(struct target *target, thread_attacher *attach, void *context,
                          struct error *err)
{
    struct pid_list pids = {0};
    struct map tried = {0};
    vec_each (id, &target->scope->ids)
        vec_push(&pids, procfs_process_of(*id));
    int result = 0;
    for (size_t round = 0, before = SIZE_MAX; round < ATTACH_ROUNDS && tried.count != before;
         round++) {
        before = tried.count;
        if (target->scope->kind == SCOPE_PROCESSES)
            procfs_add_descendants(&pids);
        else if (target->scope->kind == SCOPE_USER)
            add_processes_of_user(target, &pids);
        for (size_t i = 0; i < pids.count && result == 0; i++)
            result = attach_process(target, pids.items[i], &tried, attach, context, err);
    }
    vec_free(&pids);
    map_free(&tried);
    return result;
}

bool target_was_refused(const struct target *target)
{
    return target->refused.count;
}

/* The kernel does not report a thread's move between cgroups. */
static void follow_cgroup(struct target *target, uint64_t time_ns)
{
    struct tasks *tasks = &target->tasks;
    struct pid_list tids = {0}, left = {0};
    struct map members = {0}, missing = {0};
    cgroup_threads(target->scope->cgroup, &tids);
    vec_each (tid, &tids) {
        map_set_number(&members, (uint32_t)*tid, 1);
        bool is_new = !tasks_find(tasks, *tid) && !map_number(&target->exited, (uint32_t)*tid);
        pid_t pid = is_new ? procfs_process_of(*tid) : 0;
        if (pid > 0)
            tasks_adopt(tasks, pid, *tid, time_ns);
    }
    /* One that has only just ended still has records to come, so it must be missed twice. */
    map_each (entry, &tasks->threads) {
        if (map_number(&members, entry->key))
            continue;
        if (map_number(&target->missing, entry->key))
            vec_push(&left, (pid_t)entry->key);
        else
            map_set_number(&missing, entry->key, 1);
    }
    map_free(&target->missing);
    target->missing = missing;
    vec_each (tid, &left)
        tasks_exit(tasks, tasks_find(tasks, *tid), time_ns);
    vec_free(&tids);
    vec_free(&left);
    map_free(&members);
}

void target_adopt_all(struct target *target, uint64_t time_ns)
{
    if (target->scope->cgroup) {
        follow_cgroup(target, time_ns);
        return;
    }
    struct pid_list pids = {0};
    procfs_processes(&pids);
    tasks_adopt_processes(&target->tasks, &pids, time_ns);
    vec_free(&pids);
}

struct task *target_task(struct target *target, pid_t pid, pid_t tid, uint64_t time_ns)
{
    struct task *task = tasks_find(&target->tasks, tid);
    /* The idle task, and all outside our PID namespace, have the id 0. */
    if (task || tid <= 0 || !scope_is_whole_cpus(target->scope) ||
        map_number(&target->exited, (uint32_t)tid))
        return task;
    tasks_adopt(&target->tasks, pid, tid, time_ns);
    task = tasks_find(&target->tasks, tid);
    if (!task)
        target_note_exit(target, tid, time_ns);
    return task;
}

void target_note_exit(struct target *target, pid_t tid, uint64_t time_ns)
{
    if (scope_is_whole_cpus(target->scope))
        map_set_number(&target->exited, (uint32_t)tid, time_ns);
}

/* The ids of threads and processes that are gone will go to others. */
static void forget_old_ids(struct target *target, uint64_t now_ns)
{
    struct map recent = {0}, alive = {0};
    map_each (entry, &target->exited)
        if (entry->number + SECOND > now_ns)
            map_set_number(&recent, entry->key, entry->number);
    map_each (entry, &target->refused)
        if (procfs_process_of((pid_t)entry->key) > 0)
            map_set_number(&alive, entry->key, 1);
    map_free(&target->exited);
    map_free(&target->refused);
    target->exited = recent;
    target->refused = alive;
}

void target_send_notes(struct target *target)
{
    note_queue_drain(module_cache_notes(target->tasks.modules), target->tasks.out.notes);
}

void target_tick(struct target *target, uint64_t now_ns)
{
    if (target->scope->cgroup && now_ns >= target->cgroup_due_ns) {
        uint64_t before_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
        follow_cgroup(target, now_ns);
        /* The lesser of the last two costs, since one may have been raised by an interrupt. */
        uint64_t cost_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
        uint64_t rest_ns = CGROUP_REST_FACTOR * MIN(cost_ns, target->cgroup_cost_ns);
        target->cgroup_cost_ns = cost_ns;
        rest_ns = MAX(rest_ns, CGROUP_SHORTEST_REST_NS);
        target->cgroup_due_ns = now_ns + MIN(rest_ns, CGROUP_LONGEST_REST_NS);
    }
    if (now_ns - target->swept_at_ns >= SWEEP_NS) {
        target->swept_at_ns = now_ns;
        module_cache_sweep(target->tasks.modules);
        forget_old_ids(target, now_ns);
    }
}

bool target_threads_have_ended(const struct target *target)
{
    map_each (entry, &target->chosen)
        if (tasks_find(&target->tasks, (pid_t)entry->key))
            return false;
    return target->scope->kind == SCOPE_THREADS;
}
