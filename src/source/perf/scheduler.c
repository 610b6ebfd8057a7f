/* What the kernel's scheduler tells beyond the switches themselves: who woke a thread, the stack
 * that it waits in, and who had its CPU. It comes from eBPF, or as nearly as can be from perf. */
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "code/runtimes/python/python.h"
#include "source/perf/collector.h"

/* Only perf tells of mappings, and it cannot filter the records of a whole CPU. So a small target
 * on a small machine gets an event for each thread on each CPU, and strangers' records stay out. */
#define MOST_CPUS_FOR_EACH_THREAD 4
#define MOST_SIDEBAND_EVENTS 256

static const struct event_target whole_cpu = {.id = -1};

static struct perf_event_attr as_ebpf_output(struct perf_event_attr attr)
{
    attr.config = PERF_COUNT_SW_BPF_OUTPUT;
    attr.sample_type |= PERF_SAMPLE_RAW;
    attr.sample_period = 1;
    attr.freq = attr.pinned = attr.exclusive = attr.inherit = attr.disabled = attr.enable_on_exec =
        false;
    return attr;
}

/* A sample of any other event can fall between the scheduler's tracepoint and the switch itself. */
static bool can_be_lean(const struct collector *perf)
{
    enum scope_kind kind = perf->config->scope.kind;
    return (kind == SCOPE_PROCESSES || kind == SCOPE_USER) &&
           perf->options->buffers.mode == BUFFERS_PER_CORE && perf->sampled.count == 1 &&
           attr_is_clock(&perf->sampled.items[0].attr) && !perf->sampled.items[0].counted.count &&
           perf->config->clock != CLOCK_MONOTONIC_RAW;
}

static void plan_lean(struct collector *perf)
{
    struct scheduler *scheduler = &perf->scheduler;
    struct ring_set *sideband = &perf->ring_sets[RINGS_SIDEBAND];
    struct ring_set *switches = &perf->ring_sets[RINGS_SWITCHES];
    struct ring_set *samples = &perf->ring_sets[RINGS_SAMPLES];
    scheduler->clocks = clocks_new(scheduler->programs, perf->tasks, &perf->sampled.items[0].attr);
    samples->attr = as_ebpf_output(samples->attr);
    switches->attr = sideband->attr;
    switches->attr.sample_type |= PERF_SAMPLE_ID;
    sideband->attr.context_switch = false;
    vec_each (cpu, &perf->cpus.covered) {
        struct ebpf_switch_log *log = ebpf_switch_log(scheduler->programs, *cpu);
        struct ring ring = {.control = (void *)log,
                            .data = (void *)log->switches,
                            .size = sizeof log->switches,
                            .is_borrowed = true};
        vec_push(&switches->rings,
                 (struct perf_ring){.cpu = *cpu, .fd = -1, .ring = ring, .ring_set = switches});
    }
    epoll_ctl(perf->source.fd, EPOLL_CTL_ADD, ebpf_alarm_fd(scheduler->programs),
              &(struct epoll_event){.events = EPOLLIN});
    scheduler->sees_all_sideband =
        sideband->rings.count > MOST_CPUS_FOR_EACH_THREAD ||
        sideband->rings.count * perf->first_thread_count > MOST_SIDEBAND_EVENTS;
    if (scheduler->sees_all_sideband)
        sideband->attr.inherit = sideband->attr.disabled = sideband->attr.enable_on_exec = false;
}

void scheduler_plan(struct collector *perf)
{
    struct scheduler *scheduler = &perf->scheduler;
    struct perf_event_attr *stacks = &perf->ring_sets[RINGS_SWITCH_OUT].attr;
    struct error why;
    if (!perf->access.kernel)
        return;
    scheduler->setup.follows_children = perf->config->scope.kind != SCOPE_THREADS;
    scheduler->setup.stack_size = stacks->sample_stack_user;
    if (can_be_lean(perf))
        scheduler->setup.logged_cpus = (uint32_t)*vec_last(&perf->cpus.covered) + 1;
    scheduler->programs = ebpf_programs_load(&scheduler->setup, &why);
    if (!scheduler->programs && geteuid() == 0)
        source_note(perf->host, "waits have fewer wakers and stacks, because %s", why.text);
    if (scheduler->programs) {
        scheduler->notice_attr = as_ebpf_output(perf_base_attr(&perf->access, perf->config->clock));
        *stacks = as_ebpf_output(*stacks);
        if (scheduler->setup.logged_cpus)
            plan_lean(perf);
    } else if (!wakers_plan(&scheduler->wakers, &perf->access, perf->config->clock,
                            &scheduler->notice_attr)) {
        return;
    }
    /* Wakes go with the switches, so that they are lost only when those are. */
    perf->ring_sets[RINGS_SIDEBAND].attr.sample_type = scheduler->notice_attr.sample_type;
}

static int open_output(struct scheduler *scheduler, struct event_set *set,
                       const struct perf_event_attr *attr, const struct perf_ring *ring,
                       enum ebpf_output output)
{
    int fd = event_set_open(set, attr, whole_cpu, ring, -1);
    if (fd >= 0)
        ebpf_set_output(scheduler->programs, output, ring->cpu, fd);
    return fd;
}

static int open_stack_outputs(struct scheduler *scheduler, const struct perf_ring *ring)
{
    struct perf_event_attr attr = ring->ring_set->attr;
    for (int halvings = 0; halvings < EBPF_STACK_SIZES; halvings++) {
        attr.sample_stack_user = ((scheduler->setup.stack_size >> halvings) + 7) / 8 * 8;
        int fd = event_set_open(&scheduler->stack_events, &attr, whole_cpu, ring, -1);
        if (fd < 0)
            return -1;
        ebpf_set_output(scheduler->programs, EBPF_STACKS, ring->cpu * EBPF_STACK_SIZES + halvings,
                        fd);
    }
    return 0;
}

/* A ring that is mapped read-only overwrites itself, so it needs no reader. */
static int open_doorbell(struct scheduler *scheduler, int cpu)
{
    struct perf_event_attr attr = scheduler->notice_attr;
    attr.sample_type = PERF_SAMPLE_RAW;
    attr.watermark = true;
    attr.wakeup_watermark = 1;
    int fd = event_set_open(&scheduler->stack_events, &attr, whole_cpu,
                            &(struct perf_ring){.cpu = cpu, .fd = -1}, -1);
    void *memory =
        fd < 0 ? MAP_FAILED : mmap(NULL, 2 * (size_t)getpagesize(), PROT_READ, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return -1;
    vec_push(&scheduler->doorbells, memory);
    ebpf_set_output(scheduler->programs, EBPF_DOORBELLS, cpu, fd);
    return 0;
}

static int open_outputs(struct collector *perf, const struct perf_ring *sideband)
{
    struct scheduler *scheduler = &perf->scheduler;
    const struct perf_ring *stacks =
        ring_set_find(&perf->ring_sets[RINGS_SWITCH_OUT], sideband->cpu);
    const struct perf_ring *samples = ring_set_find(&perf->ring_sets[RINGS_SAMPLES], sideband->cpu);
    if (open_output(scheduler, &scheduler->notice_events, &scheduler->notice_attr, sideband,
                    EBPF_NOTICES) < 0)
        return -1;
    if (scheduler->programs && stacks &&
        (open_stack_outputs(scheduler, stacks) < 0 ||
         (!scheduler->setup.sees_switch_end && open_doorbell(scheduler, sideband->cpu) < 0)))
        return -1;
    if (scheduler->clocks && (open_output(scheduler, &scheduler->sample_events,
                                          &samples->ring_set->attr, samples, EBPF_SAMPLES) < 0 ||
                              clocks_add_cpu(scheduler->clocks, samples) < 0))
        return -1;
    if (scheduler->sees_all_sideband)
        return event_set_open(&scheduler->notice_events, &sideband->ring_set->attr, whole_cpu,
                              sideband, -1);
    return 0;
}

static void close_outputs(struct scheduler *scheduler)
{
    vec_each (memory, &scheduler->doorbells)
        munmap(*memory, 2 * (size_t)getpagesize());
    vec_free(&scheduler->doorbells);
    event_set_empty(&scheduler->notice_events);
    event_set_empty(&scheduler->stack_events);
    event_set_empty(&scheduler->sample_events);
    if (scheduler->clocks)
        clocks_remove_cpus(scheduler->clocks);
}

int scheduler_attach(struct collector *perf, struct error *err)
{
    close_outputs(&perf->scheduler);
    vec_each (ring, &perf->ring_sets[RINGS_SIDEBAND].rings)
        if (perf->scheduler.notice_attr.size && !ring->is_offline && open_outputs(perf, ring) < 0)
            return perf_explain_attach(perf->config->pid, err);
    return 0;
}

void scheduler_add_thread(struct collector *perf, pid_t tid)
{
    if (!scope_leaves_out(&perf->config->scope, tid) &&
        !ebpf_add_thread(perf->scheduler.programs, tid))
        source_note(perf->host, "there are more threads than eBPF can follow, so the waits of "
                                "some do not say who ended them");
}

void scheduler_add_processes(struct collector *perf)
{
    map_each (entry, &perf->tasks->processes) {
        const struct process *process = entry->pointer;
        ebpf_set_python(perf->scheduler.programs, process->pid, python_layout_of(&process->code));
    }
}

void scheduler_follow(struct collector *perf, const struct task_change *change)
{
    const struct task *task = change->task;
    struct ebpf_programs *programs = perf->scheduler.programs;
    if (perf->scheduler.clocks)
        clocks_follow(perf->scheduler.clocks, change);
    /* The kernel follows births and deaths too, since these reports are late. A main thread stays
     * until its process ends, because another thread may take its id by calling exec. */
    struct map *newborn = &perf->scheduler.newborn;
    if (change->kind == TASK_FOUND || change->kind == TASK_EXEC)
        scheduler_add_thread(perf, task->tid);
    else if (change->kind == TASK_BORN && programs)
        map_set_number(newborn, (uint32_t)task->tid, true);
    else if (change->kind == TASK_ENDED && map_number(newborn, (uint32_t)task->tid))
        map_remove(newborn, (uint32_t)task->tid);
    else if (change->kind == TASK_ENDED && task->tid != task->process->pid)
        ebpf_remove_thread(programs, task->tid);
    if (change->kind == TASK_ENDED && task->process->thread_count == 1)
        ebpf_remove_thread(programs, task->process->pid);

    const struct python_layout *python = python_layout_of(&task->process->code);
    if (change->kind == TASK_EXEC ||
        (python && change->kind == TASK_ENDED && task->process->thread_count == 1))
        ebpf_set_python(programs, task->process->pid, NULL);
    else if (python && (change->kind == TASK_MAPPED || change->has_new_space))
        ebpf_set_python(programs, task->process->pid, python);
}

uint64_t scheduler_lost_switches(const struct collector *perf)
{
    uint64_t total = 0;
    vec_each (ring, &perf->ring_sets[RINGS_SWITCHES].rings)
        total += __atomic_load_n(&ebpf_switch_log(perf->scheduler.programs, ring->cpu)->lost,
                                 __ATOMIC_RELAXED);
    return total;
}

/* Without eBPF, a stack at a switch is all or nothing, so they are left off while it is busy. */
void scheduler_tick(struct collector *perf, uint64_t now_ns)
{
    struct scheduler *scheduler = &perf->scheduler;
    map_each (entry, &scheduler->newborn)
        scheduler_add_thread(perf, (pid_t)entry->key);
    map_free(&scheduler->newborn);
    if (scheduler->clocks && clocks_tick(scheduler->clocks, perf->decoder.switch_count, now_ns) < 0)
        source_note(perf->host, "some threads get no samples: perf_event_open failed: %m");
    pace_update(&scheduler->switches, perf->decoder.switch_count, MOST_CALM_SWITCHES, now_ns);
    bool is_busy = pace_was_fast(&scheduler->switches, CALM_NS, now_ns);
    if (is_busy != scheduler->is_busy)
        event_set_enable(&perf->events[RINGS_SWITCH_OUT], !is_busy);
    scheduler->is_busy = is_busy;
}

void scheduler_free(struct scheduler *scheduler)
{
    ebpf_programs_free(scheduler->programs);
    close_outputs(scheduler);
    clocks_free(scheduler->clocks);
    known_stacks_free(&scheduler->known_stacks);
    vec_free(&scheduler->joined);
    map_free(&scheduler->newborn);
    wakers_free(&scheduler->wakers);
}
