#include "source/ptrace/census.h"

#include <errno.h>
#include <unistd.h>

#include "base/units.h"
#include "target/permissions.h"

/* How often all of /proc is searched for children, on a kernel that does not list them. */
#define SWEEP_NS (100 * MILLISECOND)

/* The kernel's sums are in steps of 10 ms, and are read a little later than the threads. */
#define SMALLEST_LOSS_NS (50 * MILLISECOND)

/* Includes that of its ended threads, and of the children that it has waited for. */
static uint64_t total_cpu_ns(pid_t pid)
{
    struct procfs_task process;
    return procfs_task(pid, 0, &process) ? process.cpu_ns : 0;
}

static bool follows_births(const struct census *census)
{
    return census->config->scope.kind == SCOPE_PROCESSES;
}

static void adopt(struct census *census, pid_t pid, pid_t tid, bool is_newborn, uint64_t time_ns)
{
    struct thread_stats stats;
    if (map_pointer(&census->threads, (uint32_t)tid) || !thread_stats_read(pid, tid, &stats))
        return;
    tasks_adopt(census->tasks, pid, tid, time_ns);
    const struct task *task = tasks_find(census->tasks, tid);
    if (!task)
        return;
    struct watched_thread *thread = must_calloc(1, sizeof *thread);
    *thread = (struct watched_thread){
        .pid = pid, .tid = tid, .active_at_ns = clock_now_ns(census->config->clock)};
    schedule_begin(&thread->schedule, &stats);
    map_set_pointer(&census->threads, (uint32_t)tid, thread);
    if (!census_process(census, pid))
        map_set_pointer(&census->processes, (uint32_t)pid,
                        must_calloc(1, sizeof(struct watched_process)));
    if (!is_newborn && !pid_list_has(&census->roots, pid))
        census->seen_cpu_ns += stats.counters.running_ns;
}

static void want_listed(struct census *census, pid_t pid)
{
    if (!pid_list_has(&census->to_list, pid))
        vec_push(&census->to_list, pid);
}

/* Returns whether the thread has any. */
static bool want_children(struct census *census, pid_t pid, pid_t tid)
{
    struct pid_list children = {0};
    procfs_children(pid, tid, &children);
    vec_each (child, &children)
        if (!census_process(census, *child) && *child != getpid())
            want_listed(census, *child);
    bool has_children = children.count;
    vec_free(&children);
    return has_children;
}

static void list_threads(struct census *census, bool are_newborn, uint64_t time_ns)
{
    struct pid_list tids = {0};
    for (size_t i = 0; i < census->to_list.count; i++) {
        pid_t pid = census->to_list.items[i];
        tids.count = 0;
        procfs_threads(pid, &tids);
        vec_each (tid, &tids) {
            if (map_pointer(&census->threads, (uint32_t)*tid))
                continue;
            adopt(census, pid, *tid, are_newborn, time_ns);
            want_children(census, pid, *tid);
        }
        struct watched_process *process = census_process(census, pid);
        if (process)
            process->thread_count = tids.count;
    }
    census->to_list.count = 0;
    vec_free(&tids);
}

static int check_root(const struct census *census, pid_t id, struct error *err)
{
    const char *noun = follows_births(census) ? "process" : "thread";
    map_each (entry, &census->threads) {
        const struct watched_thread *thread = entry->pointer;
        if ((follows_births(census) ? thread->pid : thread->tid) != id)
            continue;
        int cause = target_try_ptrace(thread->tid);
        if (cause == ENOENT || cause == ESRCH)
            continue;
        if (!cause)
            return 0;
        return error_set(
            err, "no permission to record %s %d with ptrace: %s", noun, id,
            diagnosis_text(diagnose_target(thread->tid, cause, TARGET_USE_PTRACE)).text);
    }
    return error_set(err, "%s %d has exited; check the id with ps", noun, id);
}

int census_open(struct census *census, const struct source_config *config, struct tasks *tasks,
                uint64_t time_ns, struct error *err)
{
    *census = (struct census){.config = config, .tasks = tasks};
    census->lacks_children_files = !procfs_lists_children();
    vec_each (id, &config->scope.ids)
        vec_push(&census->roots, *id);
    vec_each (id, &census->roots) {
        if (follows_births(census)) {
            want_listed(census, *id);
            vec_push(&census->root_cpu_ns, total_cpu_ns(*id));
            census->seen_cpu_ns += *vec_last(&census->root_cpu_ns);
        } else {
            adopt(census, procfs_process_of(*id), *id, false, time_ns);
        }
    }
    if (census->lacks_children_files)
        procfs_add_descendants(&census->to_list);
    list_threads(census, false, time_ns);
    vec_each (id, &census->roots)
        if (check_root(census, *id, err) < 0)
            return -1;
    return 0;
}

void census_free(struct census *census)
{
    map_each (entry, &census->threads)
        free(entry->pointer);
    map_each (entry, &census->processes)
        free(entry->pointer);
    map_free(&census->threads);
    map_free(&census->processes);
    vec_free(&census->roots);
    vec_free(&census->to_list);
    vec_free(&census->root_cpu_ns);
}

void census_observe(struct census *census, struct watched_thread *thread,
                    const struct thread_stats *stats)
{
    if (!follows_births(census))
        return;
    census->seen_cpu_ns +=
        minus(stats->counters.running_ns, thread->schedule.last.counters.running_ns);
    if (stats->task.thread_count != census_process(census, thread->pid)->thread_count)
        want_listed(census, thread->pid);
    thread->has_children = want_children(census, thread->pid, thread->tid);
}

void census_grow(struct census *census, uint64_t time_ns)
{
    if (census->lacks_children_files && follows_births(census) &&
        time_ns - census->swept_at_ns >= SWEEP_NS) {
        census->swept_at_ns = time_ns;
        map_each (entry, &census->processes)
            want_listed(census, (pid_t)entry->key);
        procfs_add_descendants(&census->to_list);
    }
    list_threads(census, true, time_ns);
}

void census_remove(struct census *census, struct watched_thread *thread, uint64_t time_ns)
{
    tasks_exit(census->tasks, tasks_find(census->tasks, thread->tid), time_ns);
    if (!tasks_find_process(census->tasks, thread->pid)) {
        free(census_process(census, thread->pid));
        map_remove(&census->processes, (uint32_t)thread->pid);
    }
    /* Another may have taken its place, and left the count as it was. */
    if (follows_births(census))
        want_listed(census, thread->pid);
    map_remove(&census->threads, (uint32_t)thread->tid);
    free(thread);
}

void census_audit(struct census *census, uint64_t time_ns)
{
    uint64_t total_ns = 0;
    for (size_t i = 0; i < census->root_cpu_ns.count; i++) {
        uint64_t *cpu_ns = &census->root_cpu_ns.items[i],
                 now_ns = total_cpu_ns(census->roots.items[i]);
        *cpu_ns = MAX(*cpu_ns, now_ns);
        total_ns += *cpu_ns;
    }
    uint64_t missed_ns = minus(total_ns, census->seen_cpu_ns);
    if (missed_ns < SMALLEST_LOSS_NS)
        return;
    census->seen_cpu_ns += missed_ns;
    loss_send(census->tasks->out.sink, time_ns, missed_ns / MILLISECOND,
              "ms of CPU time in threads too short-lived for ptrace to sample");
}
