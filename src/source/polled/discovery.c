#include "source/polled/discovery.h"

#include <errno.h>
#include <unistd.h>

#include "base/units.h"

/* How often all of /proc is searched for children, on a kernel that does not list them. */
#define SWEEP_NS (100 * MILLISECOND)

/* Each takes some 100 us, during which no thread is polled. Their waits must also leave room
 * for those of the busy threads, among the few that are read at each tick. */
#define ADOPTIONS_PER_TICK 16

/* The kernel's sums are in steps of 10 ms, and are read a little later than the threads. */
#define SMALLEST_LOSS_NS (50 * MILLISECOND)

/* Includes that of its ended threads, and of the children that it has waited for. */
static uint64_t total_cpu_ns(pid_t pid)
{
    struct procfs_task process;
    return procfs_task(pid, 0, &process) ? process.cpu_ns : 0;
}

static bool follows_births(const struct discovery *discovery)
{
    return discovery->config->scope.kind == SCOPE_PROCESSES;
}

static void adopt(struct discovery *discovery, pid_t pid, pid_t tid, bool is_newborn,
                  uint64_t time_ns)
{
    struct thread_stats stats;
    if (map_pointer(&discovery->threads, (uint32_t)tid) || !thread_stats_read(pid, tid, &stats))
        return;
    tasks_adopt(discovery->tasks, pid, tid, time_ns);
    const struct task *task = tasks_find(discovery->tasks, tid);
    if (!task)
        return;
    struct watched_thread *thread = must_calloc(1, sizeof *thread);
    *thread = (struct watched_thread){.pid = pid, .tid = tid};
    schedule_begin(&thread->schedule, &stats);
    map_set_pointer(&discovery->threads, (uint32_t)tid, thread);
    turns_add(&discovery->turns, &discovery->threads, thread,
              clock_now_ns(discovery->config->clock));
    struct watched_process *process =
        map_object(&discovery->processes, (uint32_t)pid, sizeof *process);
    process->live_tid = process->live_tid ?: tid;
    if (!is_newborn && !pid_list_has(&discovery->config->scope.ids, pid))
        discovery->seen_cpu_ns += stats.counters.running_ns;
}

static void want_listed(struct discovery *discovery, pid_t pid)
{
    if (!pid_list_has(&discovery->to_list, pid))
        vec_push(&discovery->to_list, pid);
}

/* Returns whether the thread has any. */
static bool want_children(struct discovery *discovery, pid_t pid, pid_t tid)
{
    struct pid_list children = {0};
    procfs_children(pid, tid, &children);
    vec_each (child, &children)
        if (!discovery_process(discovery, *child) && *child != getpid())
            want_listed(discovery, *child);
    bool has_children = children.count;
    vec_free(&children);
    return has_children;
}

static void list_threads(struct discovery *discovery)
{
    struct pid_list tids = {0};
    vec_each (pid, &discovery->to_list) {
        tids.count = 0;
        procfs_threads(*pid, &tids);
        vec_each (tid, &tids)
            if (!discovery_thread(discovery, *tid))
                vec_push(&discovery->to_adopt, (struct thread_ids){*pid, *tid});
        struct watched_process *process = discovery_process(discovery, *pid);
        if (process)
            process->thread_count = tids.count;
    }
    discovery->to_list.count = 0;
    vec_free(&tids);
}

/* A process is listed again only when all that was listed before has been adopted. */
static void adopt_listed(struct discovery *discovery, size_t most, bool are_newborn,
                         uint64_t time_ns)
{
    for (size_t count = 0; count < most; count++) {
        if (discovery->adopted == discovery->to_adopt.count) {
            discovery->adopted = discovery->to_adopt.count = 0;
            list_threads(discovery);
        }
        if (!discovery->to_adopt.count)
            return;
        struct thread_ids ids = discovery->to_adopt.items[discovery->adopted++];
        adopt(discovery, ids.pid, ids.tid, are_newborn, time_ns);
        if (discovery_thread(discovery, ids.tid))
            want_children(discovery, ids.pid, ids.tid);
    }
}

static int check_root(const struct discovery *discovery, pid_t id, int (*try_target)(pid_t tid),
                      enum target_use use, struct error *err)
{
    const char *noun = follows_births(discovery) ? "process" : "thread";
    map_each (entry, &discovery->threads) {
        const struct watched_thread *thread = entry->pointer;
        if ((follows_births(discovery) ? thread->pid : thread->tid) != id)
            continue;
        int cause = try_target(thread->tid);
        if (cause == ENOENT || cause == ESRCH)
            continue;
        if (!cause)
            return 0;
        return error_set(err, "no permission to record %s %d: %s", noun, id,
                         diagnosis_text(diagnose_target(thread->tid, cause, use)).text);
    }
    return error_set(err, "%s %d has exited; check the id with ps", noun, id);
}

void discovery_open(struct discovery *discovery, const struct source_config *config,
                    struct tasks *tasks, uint64_t time_ns)
{
    *discovery = (struct discovery){.config = config, .tasks = tasks};
    discovery->lacks_children_files = !procfs_lists_children();
    vec_each (id, &discovery->config->scope.ids) {
        if (follows_births(discovery)) {
            want_listed(discovery, *id);
            vec_push(&discovery->root_cpu_ns, total_cpu_ns(*id));
            discovery->seen_cpu_ns += *vec_last(&discovery->root_cpu_ns);
        } else {
            adopt(discovery, procfs_process_of(*id), *id, false, time_ns);
        }
    }
    if (discovery->lacks_children_files)
        procfs_add_descendants(&discovery->to_list);
    adopt_listed(discovery, SIZE_MAX, false, time_ns);
}

int discovery_check(const struct discovery *discovery, int (*try_target)(pid_t tid),
                    enum target_use use, struct error *err)
{
    vec_each (id, &discovery->config->scope.ids)
        if (check_root(discovery, *id, try_target, use, err) < 0)
            return -1;
    return 0;
}

void discovery_free(struct discovery *discovery)
{
    map_each (entry, &discovery->processes)
        free(((struct watched_process *)entry->pointer)->taker_state);
    turns_free(&discovery->turns);
    map_free_objects(&discovery->threads);
    map_free_objects(&discovery->processes);
    vec_free(&discovery->to_list);
    vec_free(&discovery->to_adopt);
    vec_free(&discovery->root_cpu_ns);
}

static struct watched_thread *find_inner(const struct discovery *discovery, pid_t pid,
                                         pid_t inner_tid)
{
    struct watched_thread *thread = discovery_thread(discovery, inner_tid);
    if (thread && thread->pid == pid && thread->schedule.last.inner_tid == inner_tid)
        return thread;
    map_each (entry, &discovery->threads) {
        thread = entry->pointer;
        if (thread->pid == pid && thread->schedule.last.inner_tid == inner_tid)
            return thread;
    }
    return NULL;
}

struct watched_thread *discovery_inner_thread(struct discovery *discovery, pid_t pid,
                                              pid_t inner_tid, uint64_t time_ns)
{
    struct watched_thread *thread = find_inner(discovery, pid, inner_tid);
    struct watched_process *process = discovery_process(discovery, pid);
    if (!thread) /* The two ids are the same, unless the process has a namespace of its own. */
        adopt(discovery, pid, inner_tid, true, time_ns);
    thread = thread ?: find_inner(discovery, pid, inner_tid);
    if (thread || process->searched_at_ns == time_ns)
        return thread;
    process->searched_at_ns = time_ns;
    want_listed(discovery, pid);
    adopt_listed(discovery, ADOPTIONS_PER_TICK, true, time_ns);
    return find_inner(discovery, pid, inner_tid);
}

void discovery_observe(struct discovery *discovery, struct watched_thread *thread,
                       const struct thread_stats *stats)
{
    discovery_process(discovery, thread->pid)->live_tid = thread->tid;
    if (!follows_births(discovery))
        return;
    discovery->seen_cpu_ns +=
        minus(stats->counters.running_ns, thread->schedule.last.counters.running_ns);
    if (stats->task.thread_count != discovery_process(discovery, thread->pid)->thread_count)
        want_listed(discovery, thread->pid);
    thread->has_children = want_children(discovery, thread->pid, thread->tid);
}

void discovery_grow(struct discovery *discovery, uint64_t time_ns)
{
    if (discovery->lacks_children_files && follows_births(discovery) &&
        time_ns - discovery->swept_at_ns >= SWEEP_NS) {
        discovery->swept_at_ns = time_ns;
        map_each (entry, &discovery->processes)
            want_listed(discovery, (pid_t)entry->key);
        procfs_add_descendants(&discovery->to_list);
    }
    adopt_listed(discovery, ADOPTIONS_PER_TICK, true, time_ns);
}

void discovery_remove(struct discovery *discovery, struct watched_thread *thread, uint64_t time_ns)
{
    tasks_exit(discovery->tasks, tasks_find(discovery->tasks, thread->tid), time_ns);
    if (!tasks_find_process(discovery->tasks, thread->pid)) {
        free(discovery_process(discovery, thread->pid)->taker_state);
        free(discovery_process(discovery, thread->pid));
        map_remove(&discovery->processes, (uint32_t)thread->pid);
    }
    /* Another may have taken its place, and left the count as it was. */
    if (follows_births(discovery))
        want_listed(discovery, thread->pid);
    map_remove(&discovery->threads, (uint32_t)thread->tid);
    free(thread);
}

void discovery_report_missed(struct discovery *discovery, uint64_t time_ns)
{
    uint64_t total_ns = 0;
    for (size_t i = 0; i < discovery->root_cpu_ns.count; i++) {
        uint64_t *cpu_ns = &discovery->root_cpu_ns.items[i],
                 now_ns = total_cpu_ns(discovery->config->scope.ids.items[i]);
        *cpu_ns = MAX(*cpu_ns, now_ns);
        total_ns += *cpu_ns;
    }
    uint64_t missed_ns = minus(total_ns, discovery->seen_cpu_ns);
    if (missed_ns < SMALLEST_LOSS_NS)
        return;
    discovery->seen_cpu_ns += missed_ns;
    loss_send(discovery->tasks->out.sink, time_ns, missed_ns / MILLISECOND,
              "ms of CPU time in threads too new or short-lived to be sampled");
}
