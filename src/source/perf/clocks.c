#include "source/perf/clocks.h"

#include <errno.h>
#include <sched.h>
#include <unistd.h>

#include "base/file.h"
#include "source/perf/pace.h"

#define MOST_INHERITED 32
#define MOST_CALM_BIRTHS 20

/* Opening a clock takes some 20 us. So that going back to the threads' takes under 1% of a CPU,
 * the target must stay calm for this much longer for each. */
#define CALM_FOR_EACH_NS (2 * MILLISECOND)
#define OPENS_PER_TICK 128

/* A fork copies its parent's events long before it is recorded, if it has much memory to copy. */
#define LONGEST_FORK_NS SECOND

/* What `threads` has for each. */
enum { HAS_NONE, IS_QUEUED, HAS_INHERITED, FIRST_SLOT };

struct clocks {
    struct ebpf_programs *programs;
    const struct tasks *tasks;
    struct perf_event_attr attr;
    struct ebpf_controls controls;
    bool may_use_cpus; /* Their clocks would disturb a CPU that is isolated. */
    bool is_busy;      /* The threads have no clocks, and are to get none. */

    struct event_set cpus, inherited;
    uint64_t inherited_from_ns; /* From then on, each of those is in every child's copy. */
    struct map threads;         /* By tid. */
    struct pid_list queue;      /* Those that need a clock. */
    uint32_t slot_count;
    VEC(uint32_t) free_slots;

    uint64_t birth_count;
    struct pace switches, births;
};

static bool lists_cpus(const char *which)
{
    char text[8];
    file_read_text(text, sizeof text, "/sys/devices/system/cpu/%s", which);
    return text[0] >= '0' && text[0] <= '9';
}

struct clocks *clocks_new(struct ebpf_programs *programs, const struct tasks *tasks,
                          const struct perf_event_attr *attr)
{
    struct clocks *clocks = must_calloc(1, sizeof *clocks);
    *clocks = (struct clocks){.programs = programs,
                              .tasks = tasks,
                              .attr = *attr,
                              .may_use_cpus = !lists_cpus("isolated") && !lists_cpus("nohz_full")};
    clocks->attr.sample_type &=
        PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;
    clocks->attr.sample_regs_user = clocks->attr.sample_stack_user = 0;
    return clocks;
}

void clocks_free(struct clocks *clocks)
{
    if (!clocks)
        return;
    event_set_close(&clocks->cpus);
    event_set_close(&clocks->inherited);
    map_free(&clocks->threads);
    vec_free(&clocks->queue);
    vec_free(&clocks->free_slots);
    free(clocks);
}

int clocks_add_cpu(struct clocks *clocks, const struct perf_ring *samples)
{
    if (!clocks->may_use_cpus)
        return 0;
    struct perf_event_attr attr = clocks->attr;
    attr.config = PERF_COUNT_SW_CPU_CLOCK;
    attr.exclude_idle = attr.disabled = true;
    int fd = event_set_open(&clocks->cpus, &attr, (struct event_target){.id = -1}, samples, -1);
    if (fd < 0 || ebpf_pass_samples_on(clocks->programs, fd) < 0)
        return -1;
    return clocks->controls.uses_cpu_clocks ? event_enable(fd, true) : 0;
}

void clocks_remove_cpus(struct clocks *clocks)
{
    event_set_close(&clocks->cpus);
}

static void forget(struct clocks *clocks, pid_t tid)
{
    uintptr_t has = map_number(&clocks->threads, (uint32_t)tid);
    map_remove(&clocks->threads, (uint32_t)tid);
    if (has < FIRST_SLOT)
        return;
    ebpf_drop_event(clocks->programs, (uint32_t)(has - FIRST_SLOT));
    vec_push(&clocks->free_slots, (uint32_t)(has - FIRST_SLOT));
}

static int open_inherited(struct clocks *clocks, pid_t tid, bool before_exec)
{
    struct perf_event_attr attr = clocks->attr;
    attr.inherit = true;
    attr.disabled = attr.enable_on_exec = before_exec;
    int fd = event_set_open(&clocks->inherited, &attr, (struct event_target){.id = tid},
                            &(struct perf_ring){.cpu = -1, .fd = -1}, -1);
    if (fd < 0 || ebpf_pass_samples_on(clocks->programs, fd) < 0)
        return -1;
    if (!before_exec)
        clocks->inherited_from_ns = clock_now_ns(clocks->tasks->clock) + LONGEST_FORK_NS;
    map_set_number(&clocks->threads, (uint32_t)tid, HAS_INHERITED);
    return 0;
}

static int open_kept(struct clocks *clocks, pid_t tid)
{
    int fd = perf_open(&clocks->attr, tid, -1);
    if (fd < 0)
        return -1;
    if (!clocks->free_slots.count)
        vec_push(&clocks->free_slots, clocks->slot_count++);
    uint32_t slot = *vec_last(&clocks->free_slots);
    int result =
        ebpf_pass_samples_on(clocks->programs, fd) ?: ebpf_keep_event(clocks->programs, slot, fd);
    close(fd);
    if (result < 0)
        return -1;
    clocks->free_slots.count--;
    map_set_number(&clocks->threads, (uint32_t)tid, FIRST_SLOT + slot);
    return 0;
}

int clocks_add_thread(struct clocks *clocks, pid_t tid, bool before_exec)
{
    if (clocks->is_busy || map_number(&clocks->threads, (uint32_t)tid) >= HAS_INHERITED)
        return 0;
    map_remove(&clocks->threads, (uint32_t)tid);
    return clocks->inherited.events.count < MOST_INHERITED
               ? open_inherited(clocks, tid, before_exec)
               : open_kept(clocks, tid);
}

static void enqueue(struct clocks *clocks, pid_t tid)
{
    if (clocks->is_busy || map_number(&clocks->threads, (uint32_t)tid))
        return;
    map_set_number(&clocks->threads, (uint32_t)tid, IS_QUEUED);
    vec_push(&clocks->queue, tid);
}

void clocks_note_birth(struct clocks *clocks, const struct perf_record *fork)
{
    clocks->birth_count++;
    if (map_number(&clocks->threads, (uint32_t)fork->parent_tid) == HAS_INHERITED &&
        fork->time_ns >= clocks->inherited_from_ns &&
        !map_number(&clocks->threads, (uint32_t)fork->tid))
        map_set_number(&clocks->threads, (uint32_t)fork->tid, HAS_INHERITED);
}

void clocks_follow(struct clocks *clocks, const struct task_change *change)
{
    pid_t tid = change->task->tid;
    if (change->kind == TASK_ENDED) {
        forget(clocks, tid);
    } else if (change->kind == TASK_FOUND || change->kind == TASK_BORN) {
        enqueue(clocks, tid);
    } else if (change->kind == TASK_EXEC && !clocks->is_busy) {
        /* Another thread may have taken this id, and brought its own clock or none. */
        if (map_number(&clocks->threads, (uint32_t)tid) >= FIRST_SLOT)
            forget(clocks, tid);
        enqueue(clocks, tid);
    }
}

static void move_to_cpus(struct clocks *clocks)
{
    event_set_enable(&clocks->cpus, true);
    clocks->controls.uses_cpu_clocks = true;
    clocks->controls.has_birth_alarm = false;
    clocks->controls.clock_round++;
    ebpf_set_controls(clocks->programs, &clocks->controls);
    event_set_close(&clocks->inherited);
    for (uint32_t slot = 0; slot < clocks->slot_count; slot++)
        ebpf_drop_event(clocks->programs, slot);
    map_free(&clocks->threads);
    clocks->queue.count = clocks->free_slots.count = clocks->slot_count = 0;
}

/* The oldest threads come first, since they are the likeliest to start others. */
static void enqueue_all(struct clocks *clocks)
{
    map_each (entry, &clocks->tasks->threads)
        enqueue(clocks, (pid_t)entry->key);
    pid_list_sort(&clocks->queue);
}

static int open_queued(struct clocks *clocks)
{
    int cause = 0;
    vec_first (tid, &clocks->queue, OPENS_PER_TICK)
        if (map_number(&clocks->threads, (uint32_t)*tid) == IS_QUEUED &&
            clocks_add_thread(clocks, *tid, false) < 0 && errno != ESRCH)
            cause = errno;
    vec_remove(&clocks->queue, 0, MIN(clocks->queue.count, OPENS_PER_TICK));
    errno = cause;
    return cause ? -1 : 0;
}

static void settle_on_threads(struct clocks *clocks)
{
    bool has_kept = clocks->slot_count > clocks->free_slots.count;
    bool was_on_cpus = clocks->controls.uses_cpu_clocks;
    if (!was_on_cpus && clocks->controls.has_birth_alarm == has_kept)
        return;
    clocks->controls.uses_cpu_clocks = false;
    clocks->controls.has_birth_alarm = has_kept;
    ebpf_set_controls(clocks->programs, &clocks->controls);
    if (was_on_cpus)
        event_set_enable(&clocks->cpus, false);
}

int clocks_tick(struct clocks *clocks, uint64_t switch_count, uint64_t now_ns)
{
    pace_update(&clocks->switches, switch_count, MOST_CALM_SWITCHES * clocks->cpus.events.count,
                now_ns);
    pace_update(&clocks->births, clocks->birth_count, MOST_CALM_BIRTHS, now_ns);
    uint64_t calm_ns = CALM_NS + CALM_FOR_EACH_NS * clocks->tasks->threads.count;
    bool was_busy = clocks->is_busy;
    clocks->is_busy = clocks->may_use_cpus && (pace_was_fast(&clocks->switches, calm_ns, now_ns) ||
                                               pace_was_fast(&clocks->births, calm_ns, now_ns));
    if (clocks->is_busy && !was_busy)
        move_to_cpus(clocks);
    else if (was_busy && !clocks->is_busy)
        enqueue_all(clocks);
    if (clocks->queue.count)
        return open_queued(clocks);
    if (!clocks->is_busy)
        settle_on_threads(clocks);
    return 0;
}

bool clocks_are_settled(const struct clocks *clocks)
{
    return clocks->is_busy || (!clocks->queue.count && !clocks->controls.uses_cpu_clocks);
}
