/* Turns the records of the events that scheduler.c opens into events and changes to the tasks. */
#include <stdio.h>
#include <sys/stat.h>

#include "base/units.h"
#include "source/ebpf/actors.h"
#include "source/perf/collector.h"

/* A late stack comes a few microseconds after its notice. */
#define LATE_STACK_PATIENCE_NS (500 * MICROSECOND)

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
    enum ebpf_record_kind kind = kind_of(&record);
    bool is_wait = kind == EBPF_SWITCH_OUT || kind == EBPF_BLOCKING || kind == EBPF_LATE_STACK;
    if (kind == EBPF_BLOCKING) /* Its raw data are no runtime's frames. */
        record.sample.raw.left = 0;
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

struct raw_stack scheduler_walk(const void *context, const struct task *task,
                                const struct perf_record *record,
                                const struct perf_event_attr *attr, struct frame_list *frames)
{
    const struct collector *perf = context;
    struct perf_record trimmed =
        perf->scheduler.programs ? without_own_frames(&perf->scheduler, *record) : *record;
    return decoder_walk(&perf->decoder, task, &trimmed, attr, frames);
}

/* The stack of the thread that was running, in `stack`; or NULL if the record has none. */
static const struct raw_stack *walk(struct collector *perf, const struct perf_ring *from,
                                    const struct perf_record *record, struct raw_stack *stack)
{
    const struct task *task = tasks_find(perf->tasks, record->tid);
    if (!task || from->ring_set != &perf->ring_sets[RINGS_SWITCH_OUT])
        return NULL;
    if (record != &from->next || !readers_stack(perf->readers, from, stack))
        *stack = scheduler_walk(perf, task, record, &from->ring_set->attr, &perf->decoder.frames);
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
    if (wake.is_by_signal && event.wake.waker.evidence == EVIDENCE_WAKE)
        event.wake.waker.evidence = EVIDENCE_SIGNAL;
    event.raw_stack = walk(perf, from, record, &stack);
    tasks_send(perf->tasks, task, &event);
}

static void on_switch_out(struct collector *perf, struct task *task, const struct perf_ring *from,
                          const struct perf_record *record)
{
    struct raw_stack stack;
    if (walk(perf, from, record, &stack))
        decoder_switch_out(&perf->decoder, task, &stack, (uint32_t)from->cpu);
}

static void on_blocking(struct collector *perf, struct task *task, const struct perf_ring *from,
                        const struct perf_record *record)
{
    struct raw_stack stack;
    if (!walk(perf, from, record, &stack))
        return;
    decoder_switch_out(&perf->decoder, task, &stack, (uint32_t)from->cpu);
    struct cursor raw = record->sample.raw;
    cursor_take(&raw, offsetof(struct ebpf_blocking, key));
    struct copied_stack copied = {.stack = &stack};
    copied.key.sp = cursor_u64(&raw);
    copied.key.pc = cursor_u64(&raw);
    copied.key.process = cursor_u64(&raw);
    uint64_t word_count = cursor_u64(&raw);
    copied.kernel_words = cursor_take(&raw, word_count * sizeof(uint64_t));
    struct regs regs;
    copied.copy = perf_record_user_state(record, &from->ring_set->attr, ARCH_NATIVE, &regs);
    copied.frame_pointer = regs.value[ARCH_NATIVE->fp];
    known_stacks_learn(&perf->scheduler.known_stacks, perf->scheduler.programs,
                       &task->process->code, &copied);
}

void scheduler_recall_stack(struct collector *perf, const struct perf_ring *from,
                            const struct perf_record *record)
{
    const struct task *task = tasks_find(perf->tasks, record->tid);
    if (!task)
        return;
    struct raw_stack stack =
        known_stacks_recall(&perf->scheduler.known_stacks, perf->scheduler.programs,
                            &task->process->code, record->id, &perf->decoder.frames);
    if (stack.depth)
        decoder_switch_out(&perf->decoder, task, &stack, (uint32_t)from->cpu);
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
    if (!ring) /* That CPU is left out by -C. */
        return;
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
        [EBPF_WAKE] = on_wake,         [EBPF_RESUME] = on_resume, [EBPF_SWITCH_OUT] = on_switch_out,
        [EBPF_BLOCKING] = on_blocking, [EBPF_CRASH] = on_crash,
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
        on_switch_out(perf, task, from, record);
    }
}

struct perf_record scheduler_restore_sample(const struct collector *perf,
                                            const struct perf_record *record)
{
    const struct perf_event_attr *clock = &perf->sampled.items[0].attr;
    struct perf_record restored = *record;
    restored.id = 0;
    restored.sample.period = clock->freq ? SECOND / clock->sample_freq : clock->sample_period;
    return restored;
}
