/* The sampler for a launched program where perf is denied. A preloaded library takes the stacks of
 * running threads, on a timer of each one's CPU time. runtime/timer/timer.h says why the program
 * cannot tell. */
#include "base/file.h"
#include "base/units.h"
#include "code/runtimes/python/python.h"
#include "source/polled/polled.h"
#include "source/timer/launch.h"
#include "source/timer/rings.h"

/* What a program says of the time that a sample or a loss stands for is believed only so far. */
#define MOST_PERIODS 100000

/* A program that has run for this long with no samples is worth a note. */
#define NOTEWORTHY_NS (40 * MILLISECOND)

/* One that has run for this long without the library is not going to load it. */
#define LOADING_NS (200 * MILLISECOND)

#define LONGEST_SHIFT_NS (4 * MILLISECOND)

#define REMEMBERED_SAMPLES 32
#define LARGEST_SCALE 2
#define LARGEST_BURSTY_SCALE 16

struct timer_source {
    struct polled polled;
    uint64_t period_ns, ring_size;
    struct pid_list pids;
    struct buffer records;
};

struct timer_process {
    struct timer_ring ring;
    uint64_t digest; /* Of the mappings in which the library was last looked for. */
    bool has_note, has_thread_note, refuses_writes, was_put_off;
};

static void find_library(struct timer_process *state, const struct watched_process *watched,
                         const struct process *process)
{
    if (state->digest == watched->mappings.digest)
        return;
    state->digest = watched->mappings.digest;
    uint64_t address = 0;
    vec_each (mapping, &process->code.space)
        if (strncmp(path_base(mapping->module->path), TIMER_LIBRARY, strlen(TIMER_LIBRARY)) == 0)
            address = mapping->bias + mapping->module->entry;
    if (address != state->ring.address)
        *state = (struct timer_process){.ring.address = address, .digest = state->digest};
}

static void note_obstacle(const struct polled *polled, const struct process *process,
                          uint32_t obstacle, bool is_whole)
{
    static const char *const reasons[TIMER_OBSTACLE_END] = {
        [TIMER_NO_OBSTACLE] =
            "the timer could not be loaded into it, or its memory is not readable",
        [TIMER_SANDBOX] = "it restricts its own system calls, and a sample could kill it",
        [TIMER_SANITIZER] = "it is built with a sanitizer",
        [TIMER_TRACED] = "a debugger or tracer would see the timer's signal",
        [TIMER_IO_URING] = "it uses liburing, whose waits the timer's signal could end",
        [TIMER_LIMITS] = "its limits on memory or pending signals leave no room for the timer",
        [TIMER_SIGNAL_TAKEN] = "it has taken over the timer's signal",
        [TIMER_OWN_SIGNAL_STACK] =
            "a signal stack of its own may have no room for the timer's signal",
    };
    if (obstacle < TIMER_OBSTACLE_END)
        source_note(polled->host, "%s%s gets no stacks while it runs: %s",
                    is_whole ? "" : "a thread of ", process->name, reasons[obstacle]);
}

/* Nothing is read while a sample is being written, and what is read after a tick is dated at that
 * tick. Samples from before `earliest_ns` would be too far off, so it returns their periods. */
static uint64_t add_samples(struct timer_source *self, pid_t pid, uint64_t position,
                            uint64_t earliest_ns)
{
    struct polled *polled = &self->polled;
    uint64_t late_periods = 0;
    struct cursor records = cursor_over(self->records.items, self->records.count), frames, stack;
    for (struct timer_sample sample;
         timer_sample_next(&records, &position, &sample, &frames, &stack);) {
        if (sample.time_ns < earliest_ns) {
            late_periods += sample.periods;
            continue;
        }
        struct watched_thread *thread =
            discovery_inner_thread(&polled->discovery, pid, sample.tid, polled->now_ns);
        if (!thread)
            continue;
        struct regs regs = {0};
        for (unsigned reg = 0; reg <= ARCH_NATIVE->pc; reg++)
            regs_set(&regs, reg, sample.regs[reg]);
        polled_add_sample(polled, thread, sample.time_ns,
                          MIN(sample.periods, MOST_PERIODS) * self->period_ns, &regs, stack,
                          frames);
    }
    return late_periods;
}

static void collect_process(struct timer_source *self, pid_t pid)
{
    struct polled *polled = &self->polled;
    struct watched_process *watched = discovery_process(&polled->discovery, pid);
    const struct process *process = tasks_find_process(polled->tasks, pid);
    if (!watched->taker_state)
        watched->taker_state = must_calloc(1, sizeof(struct timer_process));
    struct timer_process *state = watched->taker_state;
    struct timer_reading reading = {0};
    find_library(state, watched, process);
    bool has_library =
        state->ring.address &&
        timer_ring_read(&state->ring, watched->live_tid, self->ring_size, &reading, &self->records);
    uint32_t obstacle = has_library ? reading.status.process_obstacle : TIMER_NO_OBSTACLE;
    watched->is_sampled = has_library && !obstacle;
    if (watched->is_sampled)
        watched->stackless_ns = 0;
    /* A library that is there and says nothing has yet to start, or its process is ending. */
    if (watched->stackless_ns > NOTEWORTHY_NS && !state->has_note &&
        (obstacle ||
         ((!state->ring.address || is_denial(target_try_read(watched->live_tid))) &&
          watched->stackless_ns > LOADING_NS && procfs_has_memory(watched->live_tid)))) {
        note_obstacle(polled, process, obstacle, true);
        state->has_note = true;
    }
    if (!has_library)
        return;
    const struct python_layout *python = python_layout_of(&process->code);
    if (python && memcmp(python, &reading.status.python, sizeof *python) != 0 &&
        !state->refuses_writes)
        state->refuses_writes = !timer_ring_set_python(&state->ring, watched->live_tid, python);
    if (reading.status.thread_obstacle && watched->ran_ns > NOTEWORTHY_NS &&
        !state->has_thread_note) {
        note_obstacle(polled, process, reading.status.thread_obstacle, false);
        state->has_thread_note = true;
    }
    loss_send(polled->host->sink, polled->now_ns, MIN(reading.lost_periods, MOST_PERIODS),
              "samples lost because the recorder was held up");
    /* Other samples may look old too: a new process's, and those from a time namespace. */
    uint64_t earliest_ns = state->was_put_off ? minus(polled->now_ns, LONGEST_SHIFT_NS) : 0;
    uint64_t late_periods = add_samples(self, pid, reading.position, earliest_ns);
    loss_send(polled->host->sink, polled->now_ns, MIN(late_periods, MOST_PERIODS),
              "samples lost because a thread was held up while it wrote one");
    state->was_put_off = reading.is_put_off;
}

/* A sample can bring new threads and children to light, so this goes through a copy of the ids. */
static void collect_samples(struct polled *polled)
{
    struct timer_source *self = (struct timer_source *)polled;
    self->pids.count = 0;
    map_each (entry, &polled->discovery.processes)
        vec_push(&self->pids, (pid_t)entry->key);
    vec_each (pid, &self->pids)
        collect_process(self, *pid);
}

/* On a busy CPU threads change places at ticks, so a short burst is often over before the next one.
 * Samples are therefore scaled to the running time that the scheduler has counted. */
static uint64_t weigh(struct polled *polled, struct watched_thread *thread, uint64_t cpu_ns)
{
    uint64_t period_ns = ((struct timer_source *)polled)->period_ns;
    uint64_t *ran_ns = &thread->ran_ns[thread->is_bursty];
    uint64_t *sampled_ns = &thread->sampled_ns[thread->is_bursty];
    uint64_t in_call_ns = minus(cpu_ns, period_ns); /* Whole periods in one long system call. */
    thread->sampled_ns[false] += in_call_ns;
    *sampled_ns += period_ns;
    double scale = (double)(*ran_ns + period_ns) / (double)(*sampled_ns + period_ns);
    if (*sampled_ns > REMEMBERED_SAMPLES * period_ns) {
        *ran_ns /= 2;
        *sampled_ns /= 2;
    }
    scale = MIN(scale, thread->is_bursty ? LARGEST_BURSTY_SCALE : LARGEST_SCALE);
    return in_call_ns + (uint64_t)((double)period_ns * scale);
}

static void close_timer(struct polled *polled)
{
    struct timer_source *self = (struct timer_source *)polled;
    vec_free(&self->pids);
    vec_free(&self->records);
}

static const struct stack_taker taker = {
    .sampler = "timer",
    .event = "cpu-timer",
    .try_target = target_try_read,
    .use = TARGET_USE_READ,
    .collect = collect_samples,
    .weigh = weigh,
    .close = close_timer,
};

static void note_coarseness(const struct timer_source *self, const struct sampler_options *options)
{
    const struct polled *polled = &self->polled;
    struct formatted period = format_duration(self->period_ns);
    if (options->given_hz > SECOND / self->period_ns * 11 / 10)
        source_note(polled->host,
                    "-F is not reached: without perf_event_open, the kernel's tick allows a sample "
                    "only every %s",
                    period.text);
    for (size_t i = 0; i < polled->config->triggers.count; i++) {
        const struct trigger_spec *spec = &polled->config->triggers.items[i];
        if (polled->functions.queries[i].name && spec->limit_ns < 2 * self->period_ns)
            source_note(polled->host,
                        "samples are %s apart, so a call of %s that does not wait may be missed "
                        "unless it passes its limit by twice that",
                        period.text, spec->name);
    }
}

static struct source *timer_open(const struct sampler_options *options,
                                 const struct source_config *config, const struct source_host *host,
                                 struct error *err)
{
    uint64_t period_ns = timer_period_ns(options);
    struct timer_source *self = (struct timer_source *)polled_open(
        &taker, sizeof *self, MAX(SECOND / period_ns, 1), options, config, host, err);
    if (!self)
        return NULL;
    self->period_ns = period_ns;
    self->ring_size = timer_ring_size();
    note_coarseness(self, options);
    return &self->polled.source;
}

const struct sampler_type timer_sampler = {
    .name = "timer",
    .limits = "it has no kernel frames, and times states and calls only to a few milliseconds",
    .obstacle = timer_obstacle,
    .prepare = timer_prepare,
    .open = timer_open,
};
