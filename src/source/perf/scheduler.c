/* What the kernel's scheduler tells beyond the switches themselves: who woke a thread, the stack
 * that it waits in, and who had its CPU. It comes from eBPF, or as nearly as can be from perf. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "source/ebpf/actors.h"
#include "source/perf/collector.h"

/* A late stack comes a few microseconds after its notice. */
#define LATE_STACK_PATIENCE_NS (500 * MICROSECOND)

/* Without eBPF, a stack at a switch is all or nothing, and costs the target about 5 us. Past this
 * rate, about 1% of a CPU, they are left off until it has been calm for a while. */
#define SWITCH_PERIOD_NS (100 * MILLISECOND)
#define SWITCHES_PER_PERIOD 250
#define CALM_NS (500 * MILLISECOND)

static const struct event_target whole_cpu = {.id = -1};

static struct perf_event_attr as_ebpf_output(struct perf_event_attr attr)
{
    attr.config = PERF_COUNT_SW_BPF_OUTPUT;
    attr.sample_type |= PERF_SAMPLE_RAW;
    attr.sample_period = 1;
    attr.inherit = attr.disabled = attr.enable_on_exec = false;
    return attr;
}

void scheduler_plan(struct collector *perf)
{
    struct scheduler *scheduler = &perf->scheduler;
    struct perf_event_attr *stacks = &perf->ring_sets[RINGS_SWITCH_OUT].attr;
    struct error why;
    if (!perf->access.kernel)
        return;
    scheduler->setup.follows_children = perf->config->scope.kind != SCOPE_THREADS;
    scheduler->programs = ebpf_programs_load(&scheduler->setup, &why);
    if (scheduler->programs) {
        scheduler->notice_attr = as_ebpf_output(perf_base_attr(&perf->access, perf->config->clock));
        *stacks = as_ebpf_output(*stacks);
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

int scheduler_attach(struct collector *perf, struct error *err)
{
    struct scheduler *scheduler = &perf->scheduler;
    const struct ring_set *stacks = &perf->ring_sets[RINGS_SWITCH_OUT];
    vec_each (ring, &perf->ring_sets[RINGS_SIDEBAND].rings)
        if (scheduler->notice_attr.size &&
            open_output(scheduler, &scheduler->notice_events, &scheduler->notice_attr, ring,
                        EBPF_NOTICES) < 0)
            return perf_explain_attach(perf->config->pid, err);
    vec_each (ring, &stacks->rings)
        if (scheduler->programs && (open_output(scheduler, &scheduler->stack_events, &stacks->attr,
                                                ring, EBPF_STACKS) < 0 ||
                                    open_doorbell(scheduler, ring->cpu) < 0))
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
    /* The kernel follows births and deaths too, since these reports are late. */
    if (change->kind == TASK_ENDED)
        ebpf_remove_thread(perf->scheduler.programs, change->task->tid);
    else if (change->kind == TASK_FOUND || change->kind == TASK_BORN || change->kind == TASK_EXEC)
        scheduler_add_thread(perf, change->task->tid);
}

/* Copies a record of the programs. What lies past its end is left as it is. */
#define read_raw(record, into) \
    memcpy(into, (record)->sample.raw.at, MIN((record)->sample.raw.left, sizeof *(into)))

static enum ebpf_record_kind kind_of(const struct perf_record *record)
{
    struct cursor raw = record->sample.raw;
    return cursor_u32(&raw);
}

/* The kernel's frames begin with those of the program, and of the interrupt that ran it. Those of
 * a wait are the ones from the scheduler on. Other records keep only their user frames. */
static struct perf_record without_own_frames(const struct scheduler *scheduler,
                                             struct perf_record record)
{
    bool is_wait = kind_of(&record) == EBPF_SWITCH_OUT || kind_of(&record) == EBPF_LATE_STACK;
    struct cursor *chain = &record.sample.callchain;
    for (struct cursor rest = *chain; rest.left; *chain = rest) {
        uint64_t address = cursor_u64(&rest);
        if (address == (uint64_t)PERF_CONTEXT_USER ||
            (is_wait && address >= scheduler->setup.sched_text_start &&
             address < scheduler->setup.sched_text_end))
            break;
    }
    return record;
}

/* The stack of the thread that was running, in `stack`; or NULL if the record has none. */
static const struct raw_stack *walk(struct collector *perf, const struct perf_ring *from,
                                    const struct perf_record *record, struct raw_stack *stack)
{
    const struct task *task = tasks_find(perf->tasks, record->tid);
    if (!task || from->ring_set != &perf->ring_sets[RINGS_SWITCH_OUT])
        return NULL;
    struct perf_record trimmed = without_own_frames(&perf->scheduler, *record);
    *stack =
        decoder_walk(&perf->decoder, task, &trimmed, &from->ring_set->attr, &perf->decoder.frames);
    return stack->depth ? stack : NULL;
}

static void on_wake(struct collector *perf, struct task *task, const struct perf_ring *from,
                    const struct perf_record *record)
{
    struct ebpf_wake wake = {0};
    struct actor_name name;
    struct raw_stack stack;
    read_raw(record, &wake);
    struct event event = task_event(task, EVENT_WAKE, record->time_ns);
    event.wake.waker = actor_as_waker(&wake.waker, &name);
    event.raw_stack = walk(perf, from, record, &stack);
    tasks_send(perf->tasks, task, &event);
}

static void on_switch_out(struct collector *perf, struct task *task, const struct perf_ring *from,
                          const struct perf_record *record)
{
    struct perf_record trimmed = without_own_frames(&perf->scheduler, *record);
    decoder_switch_out(&perf->decoder, task, &trimmed, &from->ring_set->attr, (uint32_t)from->cpu);
}

static void on_crash(struct collector *perf, struct task *task, const struct perf_ring *from,
                     const struct perf_record *record)
{
    struct ebpf_stack crash = {0};
    struct raw_stack stack;
    read_raw(record, &crash);
    tasks_crash(perf->tasks, task, (int)crash.signal, walk(perf, from, record, &stack),
                record->time_ns);
}

/* The first sample from `time_ns` on. Nothing is given back to the kernel. */
static bool peek_sample(struct scheduler *scheduler, const struct perf_ring *ring, uint64_t time_ns,
                        struct perf_record *record)
{
    struct ring ahead = ring->ring;
    ahead.joined = scheduler->joined;
    ring_refresh(&ahead);
    bool is_found = false;
    for (struct cursor bytes; !is_found && ring_peek(&ahead, &bytes); ahead.tail += bytes.left)
        is_found = ring_set_parse(ring->ring_set, bytes, record) &&
                   record->type == PERF_RECORD_SAMPLE && record->time_ns >= time_ns;
    scheduler->joined = ahead.joined;
    return is_found;
}

/* It is recorded just after the switch that ends the wait, but must be sent before it. */
static void send_late_stack(struct collector *perf, const struct task *task, int cpu,
                            uint64_t time_ns)
{
    const struct perf_ring *ring = ring_set_find(&perf->ring_sets[RINGS_SWITCH_OUT], cpu);
    struct perf_record late;
    struct raw_stack stack;
    while (!peek_sample(&perf->scheduler, ring, time_ns, &late))
        if (clock_now_ns(perf->config->clock) > time_ns + LATE_STACK_PATIENCE_NS)
            return;
    if (kind_of(&late) != EBPF_LATE_STACK || late.tid != task->tid)
        return;
    struct event event = task_event(task, EVENT_WAIT_STACK, time_ns);
    event.raw_stack = walk(perf, ring, &late, &stack);
    if (event.raw_stack)
        tasks_send(perf->tasks, task, &event);
}

/* The call is over, so its descriptor may have been closed and given to another file. */
static bool has_same_file(const struct task *task, const struct ebpf_resume *resume)
{
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", task->tid, (int)resume->arguments[0]);
    return stat(path, &status) == 0 && status.st_ino == resume->inode;
}

static void send_object(struct collector *perf, const struct task *task,
                        const struct ebpf_resume *resume, uint64_t time_ns)
{
    struct syscall call = {.number = resume->syscall};
    memcpy(call.args, resume->arguments, sizeof call.args);
    const struct syscall_type *type = syscall_type(call.number);
    struct event event = task_event(task, EVENT_WAIT_OBJECT, time_ns);
    event.object = waits_describe(perf->waits, task, &call);
    if (type->role >= ROLE_READ && type->role <= ROLE_FCNTL && !has_same_file(task, resume))
        event.object = (struct wait_object){.syscall = type->name};
    tasks_send(perf->tasks, task, &event);
}

static void on_resume(struct collector *perf, struct task *task, const struct perf_ring *from,
                      const struct perf_record *record)
{
    struct ebpf_resume resume;
    read_raw(record, &resume);
    if (!state_is_wait(task->state))
        return;
    if (resume.stack_follows)
        send_late_stack(perf, task, from->cpu, record->time_ns);
    if (task->state == THREAD_BLOCKED && resume.syscall >= 0)
        send_object(perf, task, &resume, record->time_ns);
    struct actor_name name;
    struct event event = task_event(task, EVENT_DELAY, record->time_ns);
    event.delay.waited_on = WAITED_ON_CPU;
    event.dur_ns = event.delay.lead_ns = resume.runnable_for_ns;
    if (resume_was_crowded_out(&resume, &event.delay.blocker, &name))
        tasks_send(perf->tasks, task, &event);
}

void scheduler_sample(struct collector *perf, const struct perf_ring *from,
                      const struct perf_record *record)
{
    static void (*const handlers[])(struct collector *, struct task *, const struct perf_ring *,
                                    const struct perf_record *) = {
        [EBPF_WAKE] = on_wake,
        [EBPF_RESUME] = on_resume,
        [EBPF_SWITCH_OUT] = on_switch_out,
        [EBPF_CRASH] = on_crash,
    };
    struct task *task;
    if (perf->scheduler.programs) {
        struct cursor raw = record->sample.raw;
        uint32_t kind = cursor_u32(&raw);
        task = tasks_find(perf->tasks, (pid_t)cursor_u32(&raw));
        if (task && kind < COUNT_OF(handlers) && handlers[kind])
            handlers[kind](perf, task, from, record);
    } else if (from->ring_set == &perf->ring_sets[RINGS_SIDEBAND]) {
        wakers_sample(&perf->scheduler.wakers, perf->tasks, record);
    } else if ((task = tasks_find(perf->tasks, record->tid))) {
        decoder_switch_out(&perf->decoder, task, record, &from->ring_set->attr,
                           (uint32_t)from->cpu);
    }
}

void scheduler_tick(struct collector *perf, uint64_t now_ns)
{
    struct scheduler *scheduler = &perf->scheduler;
    if (perf->decoder.switch_count > SWITCHES_PER_PERIOD)
        scheduler->busy_at_ns = now_ns;
    if (now_ns - scheduler->period_start_ns >= SWITCH_PERIOD_NS) {
        scheduler->period_start_ns = now_ns;
        perf->decoder.switch_count = 0;
    }
    bool is_busy = now_ns - scheduler->busy_at_ns < CALM_NS;
    if (is_busy != scheduler->is_busy)
        event_set_enable(&perf->events[RINGS_SWITCH_OUT], !is_busy);
    scheduler->is_busy = is_busy;
}

void scheduler_free(struct scheduler *scheduler)
{
    ebpf_programs_free(scheduler->programs);
    vec_each (memory, &scheduler->doorbells)
        munmap(*memory, 2 * (size_t)getpagesize());
    vec_free(&scheduler->doorbells);
    vec_free(&scheduler->joined);
    event_set_close(&scheduler->notice_events);
    event_set_close(&scheduler->stack_events);
    wakers_free(&scheduler->wakers);
}
