/* What the programs share: the recorded threads, the CPUs, and the ways to the recorder. */
#pragma once

#include "declarations.h"

#include "../records.h"

#include "../crowd.h"

#define MICROSECOND 1000ULL
#define MILLISECOND 1000000ULL

enum { STATE_UNKNOWN, STATE_RUNNING, STATE_BLOCKED, STATE_RUNNABLE };
enum context { IN_TASK, IN_SOFTIRQ, IN_HARDIRQ, CONTEXT_COUNT };

#define USER_WINDOW_WORDS 64

/* The stacks of a thread that is blocking, while they are compared with a known one. */
struct comparison {
    uint64_t kernel_start, kernel_end, window_start, window_end, matched;
    uint64_t window[USER_WINDOW_WORDS];
    struct ebpf_blocking record;
};

struct cpu {
    uint64_t running, running_since_ns; /* The address of its task. */
    uint64_t run_queue;                 /* Its address, once that is known. */
    uint64_t paid_at_ns;                /* Each stack adds to a debt that time pays off. */

    /* The running thread's id in the initial PID namespace, and in ours. */
    uint32_t known_pid, known_tid;

    uint64_t in_timer[CONTEXT_COUNT]; /* The task that a timer's function is running on top of. */

    /* The last packet that a thread has sent to this CPU's backlog. The numbers count all packets
     * that have gone there: as of that one, and as of the last that went through netif_rx(). */
    uint64_t sent, sender;
    uint32_t sent_number, last_number;
    bool has_miscounted; /* So the backlog's own count is read for each packet. */

    uint64_t owed_pc, owed_sp; /* Of the thread whose late stack is due. */
    uint32_t owed_tid;

    struct ebpf_turns turns;

    /* These are too large for the stack. */
    struct ebpf_resume resume;
    struct crowd_count crowd;
    struct ebpf_turn under_way;
    struct comparison comparison;

    char cache_line_apart[64];
};

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, EBPF_MOST_THREADS);
    __type(key, uint32_t);
    __type(value, struct ebpf_thread);
} threads SEC(".maps");

/* Not a per-CPU map, since a thread that has moved looks at the CPU that it came from. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, uint32_t);
    __type(value, struct cpu);
} cpus SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, uint32_t);
    __type(value, struct ebpf_switch_log);
} switch_logs SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(uint32_t));
    __uint(value_size, sizeof(uint32_t));
} notices SEC(".maps"), stacks SEC(".maps"), doorbells SEC(".maps"), samples SEC(".maps");

/* No program uses it. It keeps events open, so that the recorder needs no descriptors for them. */
struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(uint32_t));
    __uint(value_size, sizeof(uint32_t));
    __uint(max_entries, EBPF_MOST_THREADS);
} kept_events SEC(".maps");

/* Its size is a multiple of every size of page. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 65536);
} alarm SEC(".maps");

struct ebpf_controls controls SEC(".data.controls");
static struct ebpf_setup setup;
static void *our_namespace;
static uint32_t our_level;
static bool has_wide_preempt_count;

#define send(ctx, map, record, size) \
    (bpf_perf_event_output(ctx, map, BPF_F_CURRENT_CPU, record, size) == 0)

static __always_inline struct upid upid_at(struct pid *pid, uint32_t level)
{
    struct upid upid;
    bpf_probe_read_kernel(&upid, sizeof upid,
                          (char *)pid + bpf_core_field_offset(pid->numbers) + level * sizeof upid);
    return upid;
}

static __always_inline uint32_t tid_of(struct task_struct *task)
{
    if (!our_level || !task->pid)
        return task->pid;
    struct pid *pid = task->thread_pid;
    if (!pid || pid->level < our_level)
        return 0;
    struct upid upid = upid_at(pid, our_level);
    return upid.ns == our_namespace ? upid.nr : 0;
}

static __always_inline void sound_alarm(void)
{
    uint32_t nothing = 0;
    bpf_ringbuf_output(&alarm, &nothing, sizeof nothing, 0);
}

static __always_inline struct ebpf_thread *find_thread(uint32_t tid)
{
    return tid ? bpf_map_lookup_elem(&threads, &tid) : NULL;
}

static __always_inline struct cpu *find_cpu(uint32_t number)
{
    return bpf_map_lookup_elem(&cpus, &number);
}

static __always_inline struct cpu *this_cpu(void)
{
    return find_cpu(bpf_get_smp_processor_id());
}

/* Few kernels list per-CPU variables among their symbols, but all have their offsets in BTF, and a
 * running task leads to its CPU's run queue, which is one of them. */
static __always_inline void *per_cpu_variable(struct cpu *cpu, struct task_struct *current,
                                              int64_t offset)
{
    if (!cpu->run_queue) {
        struct rq *queue = BPF_CORE_READ(current, se.cfs_rq, rq);
        if (!queue || BPF_CORE_READ(queue, cpu) != bpf_get_smp_processor_id())
            return NULL;
        cpu->run_queue = (uint64_t)queue;
    }
    return (void *)(cpu->run_queue + offset);
}

static __always_inline void identify(struct task_struct *task, uint32_t tid,
                                     struct ebpf_actor *actor)
{
    actor->kind = task->flags & PF_KTHREAD ? EBPF_ACTOR_KERNEL_THREAD : EBPF_ACTOR_THREAD;
    actor->tid = tid;
    actor->pid = task->pid == task->tgid ? tid : tid_of(task->group_leader);
    for (int i = 0; i < sizeof actor->name / sizeof(uint32_t); i++)
        ((uint32_t *)actor->name)[i] = ((uint32_t *)task->comm)[i];
}
