#include "source/perf/decode/wakers.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "source/perf/events/tracefs.h"

#define PROC_PID_INIT_INO 0xEFFFFFFCu
#define KTHREADD_PID 2
#define NAME_LIFE_NS (100 * MILLISECOND)

/* In a tracepoint's common_flags. */
#define TRACE_FLAG_HARDIRQ 0x08
#define TRACE_FLAG_SOFTIRQ 0x10
#define TRACE_FLAG_NMI 0x40

static bool is_in_pid_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 && status.st_ino != PROC_PID_INIT_INO;
}

bool wakers_plan(struct wakers *wakers, const struct perf_access *access, clockid_t clock,
                 struct perf_event_attr *attr)
{
    int events_fd = access->kernel && !is_in_pid_namespace() ? tracefs_open() : -1;
    if (events_fd < 0)
        return false;
    wakers->waking = tracefs_load(events_fd, "sched:sched_waking");
    close(events_fd);
    if (!wakers->waking)
        return false;
    *attr = perf_base_attr(access, clock);
    attr->type = PERF_TYPE_TRACEPOINT;
    attr->config = tracepoint_id(wakers->waking);
    attr->sample_type |= PERF_SAMPLE_RAW;
    attr->sample_period = 1;

    struct perf_event_attr idle = *attr;
    idle.disabled = true;
    wakers->probe_fd = perf_open(&idle, -1, access->cpus.items[0]);
    if (wakers->probe_fd < 0)
        wakers_free(wakers);
    return wakers->waking;
}

static const struct ebpf_actor *find_waker(struct wakers *wakers, const struct tasks *tasks,
                                           const struct perf_record *record)
{
    struct known_waker *known = &wakers->known[(uint32_t)record->tid % COUNT_OF(wakers->known)];
    const struct task *task = tasks_find(tasks, record->tid);
    struct ebpf_actor *actor = &known->actor;
    if (!task && actor->tid == (uint32_t)record->tid && record->time_ns < known->until_ns)
        return actor;
    struct procfs_task stranger = {.name = "exited"};
    bool is_kernel =
        task ? !task->process->code.space.count
             : procfs_task(record->pid, record->tid, &stranger) && stranger.parent == KTHREADD_PID;
    *actor = (struct ebpf_actor){.kind = is_kernel ? EBPF_ACTOR_KERNEL_THREAD : EBPF_ACTOR_THREAD,
                                 .pid = (uint32_t)MAX(record->pid, 0),
                                 .tid = (uint32_t)MAX(record->tid, 0)};
    memcpy(actor->name, task ? task->name : stranger.name, sizeof actor->name);
    known->until_ns = record->time_ns + NAME_LIFE_NS;
    return actor;
}

void wakers_sample(struct wakers *wakers, const struct tasks *tasks,
                   const struct perf_record *record)
{
    uint64_t woken_tid, flags;
    if (!tracepoint_number(wakers->waking, "pid", record->sample.raw, &woken_tid) ||
        !tracepoint_number(wakers->waking, "common_flags", record->sample.raw, &flags))
        return;
    const struct task *woken = tasks_find(tasks, (pid_t)woken_tid);
    if (!woken || woken->state != THREAD_BLOCKED)
        return;
    struct event event = task_event(woken, EVENT_WAKE, record->time_ns);
    struct ebpf_actor actor = {.kind = EBPF_ACTOR_INTERRUPT};
    /* The thread that an interrupt happened to land on had no part in it. */
    if (record->tid && !(flags & (TRACE_FLAG_HARDIRQ | TRACE_FLAG_SOFTIRQ | TRACE_FLAG_NMI)))
        actor = *find_waker(wakers, tasks, record);
    struct actor_name name;
    event.wake.waker = actor_as_waker(&actor, &name);
    tasks_send(tasks, woken, &event);
}

void wakers_free(struct wakers *wakers)
{
    if (wakers->waking && wakers->probe_fd >= 0)
        close(wakers->probe_fd);
    tracepoint_free(wakers->waking);
    *wakers = (struct wakers){0};
}
