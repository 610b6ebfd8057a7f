/* The sampler that stops running threads for a moment to copy their stacks. A stop can change what
 * a system call returns, so it is used only when it is asked for by name. */
#include <unistd.h>

#include "base/units.h"
#include "source/polled/polled.h"
#include "source/ptrace/siblings.h"
#include "source/ptrace/tracers.h"

/* One sample stands for no more running time than this many ticks. A thread that runs in short
 * bursts is often asleep again before it can be stopped, so those samples stand for more. */
#define LONGEST_SAMPLE_TICKS 4
#define LONGEST_BURSTY_SAMPLE_TICKS 32

#define REFUSAL_PAUSE_NS (100 * MILLISECOND)

struct ptrace_source {
    struct polled polled;
    struct tracers tracers;
};

static void note_refusal(struct polled *polled, const struct watched_thread *thread, int cause)
{
    /* A thread that is exiting refuses too, as does one that we are tracing for another reason. */
    pid_t tracer = (pid_t)procfs_status_number(thread->tid, "TracerPid");
    long owner = tracer > 0 ? procfs_status_number(tracer, "Tgid") : -1;
    bool has_other_tracer = owner > 0 && owner != getpid();
    if (!is_denial(cause) || (!has_other_tracer && !is_denial(target_try_read(thread->tid))) ||
        !procfs_has_memory(thread->tid))
        return;
    struct watched_process *process = discovery_process(&polled->discovery, thread->pid);
    process->refused_until_ns = polled->now_ns + REFUSAL_PAUSE_NS;
    process->is_sampled = false;
    struct diagnosis diagnosis = diagnose_target(thread->tid, cause, TARGET_USE_PTRACE);
    /* Its fix would name each process anew. */
    source_note(polled->host, "%s gets no samples: %s (see rearview doctor -p)",
                tasks_find(polled->tasks, thread->tid)->process->name, diagnosis.why);
}

static void take_stop(void *context, const struct ptrace_stop *stop)
{
    struct polled *polled = context;
    struct watched_thread *thread = discovery_thread(&polled->discovery, stop->tid);
    if (!thread)
        return;
    thread->is_stopping = false;
    if (!stop->has_stopped)
        thread->schedule.own_stops = minus(thread->schedule.own_stops, 1);
    if (stop->error)
        note_refusal(polled, thread, stop->error);
    if (!stop->has_sample)
        return;
    uint64_t *owed_ns = &thread->ran_ns[thread->is_bursty];
    uint64_t ticks = thread->is_bursty ? LONGEST_BURSTY_SAMPLE_TICKS : LONGEST_SAMPLE_TICKS;
    polled_add_sample(polled, thread, stop->time_ns,
                      MIN(*owed_ns, ticks * MAX(polled->period_ns, polled->tick_ns)), &stop->regs,
                      cursor_over(stop->stack.items, stop->stack.count), (struct cursor){0});
    *owed_ns = 0;
}

static void collect_stops(struct polled *polled)
{
    tracers_collect(&((struct ptrace_source *)polled)->tracers, take_stop, polled);
}

/* A 32-bit program numbers its system calls differently, so a broken one would not be restarted. */
static bool is_32_bit(const struct process *process)
{
    return process->code.space.count && vec_last(&process->code.space)->end <= UINT32_MAX;
}

static void start_stops(struct polled *polled)
{
    vec_each (tid, &polled->computing) {
        struct watched_thread *thread = discovery_thread(&polled->discovery, *tid);
        if (!thread || thread->is_stopping)
            continue;
        struct watched_process *watched = discovery_process(&polled->discovery, thread->pid);
        const struct process *process = tasks_find(polled->tasks, *tid)->process;
        if (polled->now_ns < watched->refused_until_ns)
            continue;
        watched->is_sampled = !is_32_bit(process);
        if (!watched->is_sampled) {
            source_note(polled->host,
                        "%s gets no samples: the ptrace sampler is for 64-bit programs",
                        process->name);
            continue;
        }
        if (thread->ran_ns[thread->is_bursty] < polled->period_ns / 8)
            continue;
        struct ptrace_stop stop = {.pid = thread->pid,
                                   .tid = *tid,
                                   .clock = polled->config->clock,
                                   .stack_size = polled->stack_size};
        siblings_choose(&polled->discovery, thread, &stop);
        thread->is_stopping = tracers_start(&((struct ptrace_source *)polled)->tracers, &stop);
        thread->schedule.own_stops += thread->is_stopping;
    }
}

static void settle(struct polled *polled)
{
    tracers_settle(&((struct ptrace_source *)polled)->tracers);
}

static void close_tracers(struct polled *polled)
{
    tracers_free(&((struct ptrace_source *)polled)->tracers);
}

static const struct stack_taker taker = {
    .sampler = "ptrace",
    .event = "ptrace-clock",
    .try_target = target_try_ptrace,
    .use = TARGET_USE_PTRACE,
    .collect = collect_stops,
    .request = start_stops,
    .suspend = settle,
    .close = close_tracers,
};

static struct source *ptrace_open(const struct sampler_options *options,
                                  const struct source_config *config,
                                  const struct source_host *host, struct error *err)
{
    if (!STOP_IS_SUPPORTED) {
        error_fill(err, false, "the ptrace sampler runs only on x86-64; leave out --sampler");
        return NULL;
    }
    struct polled *polled =
        polled_open(&taker, sizeof(struct ptrace_source), 0, options, config, host, err);
    return polled ? &polled->source : NULL;
}

const struct sampler_type ptrace_sampler = {
    .name = "ptrace",
    .limits = "its stops can cut the program's reads and writes short, and it has no kernel frames",
    .is_only_by_name = true,
    .open = ptrace_open,
};
