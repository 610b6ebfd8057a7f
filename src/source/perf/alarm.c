#include "source/perf/alarm.h"

#include <sys/epoll.h>
#include <unistd.h>

#include "base/units.h"
#include "source/perf/rings/spare.h"

/* For this long after the last switch or sample, the other sources may still have something to
 * finish. */
#define QUIET_NS (10 * MILLISECOND)

/* Each takes two pages of locked memory, of which breakpoints must be left some. */
#define MOST_BELLS 256
#define SPARE_LOCKED_SIZE (128 * KIB)
#define RETRY_NS (10 * SECOND)

/* The notice of the records that found no room, and one switch. */
#define BELL_ROOM 40

struct bell {
    int fd;
    struct ring ring;
};

static void bell_free(struct bell *bell)
{
    ring_unmap(&bell->ring);
    if (bell->fd >= 0)
        close(bell->fd);
    free(bell);
}

/* NULL on failure. */
static struct bell *bell_new(pid_t tid)
{
    struct perf_event_attr attr = perf_base_attr(&(struct perf_access){0}, CLOCK_MONOTONIC);
    attr.sample_id_all = false;
    attr.context_switch = attr.watermark = true;
    attr.wakeup_watermark = 1;
    struct bell *bell = must_calloc(1, sizeof *bell);
    bell->fd = perf_open(&attr, tid, -1);
    if (bell->fd >= 0 && ring_map(&bell->ring, bell->fd, (size_t)getpagesize()) == 0)
        return bell;
    bell_free(bell);
    return NULL;
}

void alarm_close_bells(struct alarm *alarm)
{
    map_each (entry, &alarm->bells)
        bell_free(entry->pointer);
    map_free(&alarm->bells);
}

void alarm_follow(struct alarm *alarm, const struct task_change *change)
{
    /* An exec may give the id to another thread, or make the kernel end the events. */
    struct bell *bell = change->kind == TASK_ENDED || change->kind == TASK_EXEC
                            ? map_pointer(&alarm->bells, (uint32_t)change->task->tid)
                            : NULL;
    if (!bell)
        return;
    map_remove(&alarm->bells, (uint32_t)change->task->tid);
    bell_free(bell);
}

static bool open_bells(struct alarm *alarm)
{
    struct ring spare = {0};
    if (!spare_hold(&spare, SPARE_LOCKED_SIZE))
        return false;
    map_each (entry, &alarm->tasks->threads) {
        if (map_pointer(&alarm->bells, entry->key))
            continue;
        struct bell *bell = bell_new((pid_t)entry->key);
        if (!bell)
            break;
        map_set_pointer(&alarm->bells, entry->key, bell);
        epoll_ctl(alarm->epoll_fd, EPOLL_CTL_ADD, bell->fd,
                  &(struct epoll_event){.events = EPOLLIN});
    }
    ring_unmap(&spare);
    return alarm->bells.count == alarm->tasks->threads.count;
}

static bool set_bells(struct alarm *alarm, uint64_t now_ns)
{
    if (alarm->bells.count < alarm->tasks->threads.count && !open_bells(alarm)) {
        alarm_close_bells(alarm);
        alarm->failed_at_ns = now_ns;
        return false;
    }
    map_each (entry, &alarm->bells)
        ring_leave_room(&((struct bell *)entry->pointer)->ring, BELL_ROOM);
    return true;
}

static bool may_have_bells(const struct alarm *alarm, uint64_t now_ns)
{
    return alarm->tasks->threads.count <= MOST_BELLS &&
           (!alarm->failed_at_ns || now_ns - alarm->failed_at_ns >= RETRY_NS);
}

/* A thread that waits inside a span may fire its trigger at any moment. */
static bool all_threads_rest(const struct alarm *alarm)
{
    map_each (entry, &alarm->tasks->threads) {
        const struct task *task = entry->pointer;
        if (task->state != THREAD_BLOCKED ||
            triggers_span_state(alarm->triggers, task->tid) != SPAN_NONE)
            return false;
    }
    return true;
}

static uint64_t position_of(const struct ring_set *ring_set)
{
    uint64_t position = 0;
    vec_each (ring, &ring_set->rings)
        position += ring->ring.tail;
    return position;
}

static bool is_empty(const struct ring_set *ring_set)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    vec_each (ring, &ring_set->rings) {
        ring_refresh(&ring->ring);
        if (ring->ring.head != ring->ring.tail)
            return false;
    }
    return true;
}

bool alarm_set(struct alarm *alarm, uint64_t now_ns)
{
    const struct ring_set *switches = alarm->ring_sets;
    while (!switches->attr.context_switch)
        switches++;
    if (alarm->programs)
        ebpf_alarm_clear(alarm->programs);
    else if (!may_have_bells(alarm, now_ns))
        return false;
    uint64_t position = position_of(switches) + position_of(&alarm->ring_sets[RINGS_SAMPLES]);
    if (position != alarm->read_position)
        alarm->active_at_ns = now_ns;
    alarm->read_position = position;
    if (now_ns - alarm->active_at_ns < QUIET_NS || !all_threads_rest(alarm))
        return false;
    if (!alarm->programs)
        return set_bells(alarm, now_ns) && is_empty(switches);
    vec_each (ring, &switches->rings)
        __atomic_store_n(&ebpf_switch_log(alarm->programs, ring->cpu)->is_alarm_set, true,
                         __ATOMIC_RELAXED);
    return is_empty(switches);
}
