/* What the kernel's scheduler tells beyond the switches themselves: who woke a thread, the stack
 * that it waits in, and who had its CPU. It comes from eBPF, or as nearly as can be from perf. */
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "source/perf/collector.h"

/* For this long after the last switch or sample, the other sources may still have something to
 * finish. */
#define QUIET_NS (10 * MILLISECOND)

/* Up to this many CPUs, each thread has an event on each for its mappings, births and names. */
#define MOST_CPUS_FOR_EACH_THREAD 4

/* Without eBPF, a stack at a switch is all or nothing, and costs the target about 5 us. Past this
 * rate, about 1% of a CPU, they are left off until it has been calm for a while. With eBPF,
 * that rate for each CPU is where the CPUs' clocks become cheaper than the threads'. */
#define SWITCH_PERIOD_NS (100 * MILLISECOND)
#define SWITCHES_PER_PERIOD 250
#define CALM_NS (500 * MILLISECOND)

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

/* A sample of any other event can fall between the scheduler's tracepoint and the switch itself.
 * --uid finds the events of dead threads by polling them, which takes a ring. */
static bool can_be_lean(const struct collector *perf)
{
    return perf->config->scope.kind == SCOPE_PROCESSES &&
           perf->options->buffers.mode == BUFFERS_PER_CORE && perf->sampled.count == 1 &&
           attr_is_clock(&perf->sampled.items[0].attr) && !perf->sampled.items[0].counted.count &&
           perf->config->clock != CLOCK_MONOTONIC_RAW;
}

static bool lists_cpus(const char *which)
{
    char text[8];
    file_read_text(text, sizeof text, "/sys/devices/system/cpu/%s", which);
    return text[0] >= '0' && text[0] <= '9';
}

static void plan_lean(struct collector *perf)
{
    struct scheduler *scheduler = &perf->scheduler;
    struct ring_set *sideband = &perf->ring_sets[RINGS_SIDEBAND];
    struct ring_set *switches = &perf->ring_sets[RINGS_SWITCHES];
    struct ring_set *samples = &perf->ring_sets[RINGS_SAMPLES];
    scheduler->is_lean = true;
    scheduler->has_cpu_clocks = !lists_cpus("isolated") && !lists_cpus("nohz_full");
    samples->attr = as_ebpf_output(samples->attr);
    switches->attr = sideband->attr;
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
    scheduler->sees_all_sideband = sideband->rings.count > MOST_CPUS_FOR_EACH_THREAD;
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

int scheduler_open_clock(struct collector *perf, struct event_set *set, struct event_target target,
                         int cpu, bool is_disabled)
{
    struct perf_event_attr attr = perf->sampled.items[0].attr;
    attr.inherit = cpu < 0;
    attr.disabled = is_disabled;
    attr.enable_on_exec = is_disabled && cpu < 0;
    attr.config = cpu < 0 ? attr.config : PERF_COUNT_SW_CPU_CLOCK;
    attr.sample_type = attr.sample_regs_user = attr.sample_stack_user = 0;
    int fd = event_set_open(set, &attr, target, &(struct perf_ring){.cpu = cpu, .fd = -1}, -1);
    return fd < 0 ? -1 : ebpf_pass_samples_on(perf->scheduler.programs, fd);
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
        (open_stack_outputs(scheduler, stacks) < 0 || open_doorbell(scheduler, sideband->cpu) < 0))
        return -1;
    if (scheduler->is_lean && open_output(scheduler, &scheduler->sample_events,
                                          &samples->ring_set->attr, samples, EBPF_SAMPLES) < 0)
        return -1;
    if (scheduler->has_cpu_clocks && scheduler_open_clock(perf, &scheduler->cpu_clocks, whole_cpu,
                                                          sideband->cpu, !scheduler->is_busy) < 0)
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
    event_set_close(&scheduler->cpu_clocks);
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

void scheduler_follow(struct collector *perf, const struct task_change *change)
{
    const struct task *task = change->task;
    struct ebpf_programs *programs = perf->scheduler.programs;
    /* The kernel follows births and deaths too, since these reports are late. A main thread stays
     * until its process ends, because another thread may take its id by calling exec. */
    if (change->kind == TASK_FOUND || change->kind == TASK_BORN || change->kind == TASK_EXEC)
        scheduler_add_thread(perf, task->tid);
    if (change->kind == TASK_ENDED && task->tid != task->process->pid)
        ebpf_remove_thread(programs, task->tid);
    if (change->kind == TASK_ENDED && task->process->thread_count == 1)
        ebpf_remove_thread(programs, task->process->pid);
}

uint64_t scheduler_lost_switches(const struct collector *perf)
{
    uint64_t total = 0;
    vec_each (ring, &perf->ring_sets[RINGS_SWITCHES].rings)
        total += __atomic_load_n(&ebpf_switch_log(perf->scheduler.programs, ring->cpu)->lost,
                                 __ATOMIC_RELAXED);
    return total;
}

/* A thread that waits inside a span may fire its trigger at any moment. */
static bool all_threads_rest(const struct collector *perf)
{
    map_each (entry, &perf->tasks->threads) {
        const struct task *task = entry->pointer;
        if (task->state != THREAD_BLOCKED ||
            triggers_span_state(perf->host->triggers, task->tid) != SPAN_NONE)
            return false;
    }
    return true;
}

bool scheduler_set_alarm(struct collector *perf, uint64_t now_ns)
{
    struct scheduler *scheduler = &perf->scheduler;
    const struct ring_set *switches = &perf->ring_sets[RINGS_SWITCHES];
    if (!scheduler->is_lean)
        return false;
    ebpf_alarm_clear(scheduler->programs);
    uint64_t position = 0;
    vec_each (ring, &switches->rings)
        position += ring->ring.tail;
    vec_each (ring, &perf->ring_sets[RINGS_SAMPLES].rings)
        position += ring->ring.tail;
    if (position != scheduler->read_position)
        scheduler->active_at_ns = now_ns;
    scheduler->read_position = position;
    if (now_ns - scheduler->active_at_ns < QUIET_NS || !all_threads_rest(perf))
        return false;
    bool is_quiet = true;
    vec_each (ring, &switches->rings) {
        __atomic_store_n(&ebpf_switch_log(scheduler->programs, ring->cpu)->is_alarm_set, true,
                         __ATOMIC_SEQ_CST);
        ring_refresh(&ring->ring);
        is_quiet &= ring->ring.head == ring->ring.tail;
    }
    return is_quiet;
}

void scheduler_tick(struct collector *perf, uint64_t now_ns)
{
    struct scheduler *scheduler = &perf->scheduler;
    if (perf->decoder.switch_count >
        SWITCHES_PER_PERIOD * MAX(scheduler->cpu_clocks.events.count, 1))
        scheduler->busy_at_ns = now_ns;
    if (now_ns - scheduler->period_start_ns >= SWITCH_PERIOD_NS) {
        scheduler->period_start_ns = now_ns;
        perf->decoder.switch_count = 0;
    }
    bool is_busy = now_ns - scheduler->busy_at_ns < CALM_NS;
    if (is_busy == scheduler->is_busy)
        return;
    scheduler->is_busy = is_busy;
    event_set_enable(&perf->events[RINGS_SWITCH_OUT], !is_busy);
    if (scheduler->has_cpu_clocks) {
        event_set_enable(&perf->events[RINGS_SAMPLES], !is_busy);
        event_set_enable(&scheduler->cpu_clocks, is_busy);
    }
}

void scheduler_free(struct scheduler *scheduler)
{
    ebpf_programs_free(scheduler->programs);
    close_outputs(scheduler);
    vec_free(&scheduler->joined);
    wakers_free(&scheduler->wakers);
}
