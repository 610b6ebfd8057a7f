/* The sampler for where perf_event_open is denied. At each tick it reads the threads' states from
 * /proc, and stops for a moment those that are running. Sleeping threads are read from outside. */
#include <errno.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/units.h"
#include "source/ptrace/sampled_calls.h"
#include "source/ptrace/siblings.h"
#include "source/ptrace/tracers.h"
#include "source/sampler.h"
#include "target/permissions.h"
#include "target/wait_stacks.h"

#define EVENT_NAME "ptrace-clock"
#define HIGHEST_HZ 5000

/* A stop costs the target several times what one of perf's samples does. So the rate is lower,
 * unless a trigger is too short to be timed at it. */
#define DEFAULT_HZ 499
#define SHORT_TRIGGER_NS (10 * MILLISECOND)

/* Polling takes at most one part in this many of a CPU; beyond that, the rate drops. */
#define POLLING_SHARE 4

/* With many threads, those that have slept for long take turns, and only their schedstat is read.
 */
#define MANY_THREADS 16
#define LONG_SLEEP_NS (100 * MILLISECOND)
#define SLEEPERS_PER_TICK 32

/* One sample stands for no more running time than this many ticks. */
#define LONGEST_SAMPLE_TICKS 4

#define REFUSAL_PAUSE_NS (100 * MILLISECOND)
#define MISSED_CHECK_NS (200 * MILLISECOND)

/* Something that one tick has found. They are sorted before they are sent. */
struct observation {
    uint64_t time_ns;
    size_t order;
    struct watched_thread *thread;
    enum thread_state state;
    const struct ptrace_stop *sample; /* In place of a state. */
};

struct ptrace_source {
    struct source source;
    const struct sampler_options *options;
    const struct source_config *config;
    const struct source_host *host;

    struct tasks *tasks; /* The target's. */
    struct discovery discovery;
    struct tracers tracers;
    struct wait_stacks wait_stacks;
    struct sampled_calls calls;

    VEC(struct observation) observations;
    struct pid_list computing;
    struct frame_list frames;

    uint64_t period_ns, tick_ns; /* As asked for, and as it is. */
    uint64_t now_ns, rest_until_ns, checked_at_ns;
    size_t ticks;
};

static void add_observation(struct ptrace_source *self, struct observation observation)
{
    observation.order = self->observations.count;
    vec_push(&self->observations, observation);
}

static int compare_observations(const void *left, const void *right)
{
    const struct observation *a = left, *b = right;
    return ORDER(a->time_ns, b->time_ns) ?: ORDER(a->order, b->order);
}

static void note_refusal(struct ptrace_source *self, const struct watched_thread *thread, int cause)
{
    /* A thread that is exiting refuses too, as does one that we are tracing for another reason. */
    pid_t tracer = (pid_t)procfs_status_number(thread->tid, "TracerPid");
    long owner = tracer > 0 ? procfs_status_number(tracer, "Tgid") : -1;
    bool has_other_tracer = owner > 0 && owner != getpid();
    if (!is_denial(cause) || (!has_other_tracer && !is_denial(target_try_read(thread->tid))) ||
        !procfs_has_memory(thread->tid))
        return;
    discovery_process(&self->discovery, thread->pid)->refused_until_ns =
        self->now_ns + REFUSAL_PAUSE_NS;
    struct diagnosis diagnosis = diagnose_target(thread->tid, cause, TARGET_USE_PTRACE);
    /* Its fix would name each process anew. */
    source_note(self->host, "%s gets no samples: %s (see rearview doctor -p)",
                tasks_find(self->tasks, thread->tid)->process->name, diagnosis.why);
}

static void take_stop(void *context, const struct ptrace_stop *stop)
{
    struct ptrace_source *self = context;
    struct watched_thread *thread = map_pointer(&self->discovery.threads, (uint32_t)stop->tid);
    if (!thread)
        return;
    thread->is_stopping = false;
    if (!stop->has_stopped)
        thread->schedule.own_stops = minus(thread->schedule.own_stops, 1);
    if (stop->error)
        note_refusal(self, thread, stop->error);
    if (stop->has_sample)
        add_observation(self, (struct observation){.time_ns = MAX(stop->time_ns, self->now_ns),
                                                   .thread = thread,
                                                   .sample = stop});
}

static bool sleeps_on(const struct watched_thread *thread)
{
    uint64_t timeslices = thread->schedule.last.counters.timeslices;
    return procfs_schedstat(thread->pid, thread->tid).timeslices == timeslices;
}

static bool needs_poll(const struct ptrace_source *self, const struct watched_thread *thread,
                       size_t index)
{
    size_t count = self->discovery.threads.count, turns = count / SLEEPERS_PER_TICK + 1;
    if (count <= MANY_THREADS || minus(self->now_ns, thread->active_at_ns) < LONG_SLEEP_NS)
        return true;
    return (index + self->ticks) % turns == 0 &&
           (!thread->schedule.last.counters.timeslices || !sleeps_on(thread));
}

static void poll_thread(struct ptrace_source *self, struct watched_thread *thread,
                        struct range range)
{
    struct thread_stats stats;
    bool is_there = thread_stats_read(thread->pid, thread->tid, &stats);
    const struct thread_stats *last = &thread->schedule.last;
    if (is_there && thread->schedule.is_asleep && stats.task.state == last->task.state &&
        stats.sleeps == last->sleeps && stats.counters.timeslices == last->counters.timeslices)
        return;
    if (is_there) {
        thread->active_at_ns = clock_now_ns(self->config->clock);
        discovery_observe(&self->discovery, thread, &stats);
        struct interval interval =
            schedule_advance(&thread->schedule, &stats, range, thread->is_stopping);
        for (size_t i = 0; i < interval.count; i++)
            add_observation(self, (struct observation){.time_ns = interval.states[i].start_ns,
                                                       .thread = thread,
                                                       .state = interval.states[i].state});
        thread->unsampled_ns += interval.running_ns;
        if (interval.is_computing)
            vec_push(&self->computing, thread->tid);
    }
    if (!is_there || stats.task.state == 'Z' || stats.task.state == 'X')
        add_observation(self, (struct observation){
                                  .time_ns = range.end_ns, .thread = thread, .state = THREAD_GONE});
}

static void refresh_mappings(struct ptrace_source *self, const struct watched_thread *thread,
                             struct task *task)
{
    mappings_refresh(&discovery_process(&self->discovery, thread->pid)->mappings, self->tasks, task,
                     thread->schedule.last.task.layout, self->now_ns);
}

static void send_sample(struct ptrace_source *self, struct task *task,
                        const struct observation *observation)
{
    const struct ptrace_stop *stop = observation->sample;
    struct stack_copy copy = {stop->regs.value[ARCH_NATIVE->sp], stop->stack.items,
                              stop->stack.count, false};
    refresh_mappings(self, observation->thread, task);
    struct stack_capture capture = {
        .arch = ARCH_NATIVE, .tid = task->tid, .regs = &stop->regs, .copy = &copy};
    struct raw_stack stack = stack_walk(&task->process->code, &capture, &self->frames);
    uint64_t dur_ns = MIN(observation->thread->unsampled_ns,
                          LONGEST_SAMPLE_TICKS * MAX(self->period_ns, self->tick_ns));
    observation->thread->unsampled_ns = 0;
    struct event event = task_event(task, EVENT_SAMPLE, observation->time_ns);
    event.sample.name = EVENT_NAME;
    event.sample.weight = event.sample.cpu_ns = MAX(dur_ns / MICROSECOND, 1) * MICROSECOND;
    event.raw_stack = &stack;
    sink_send(self->host->sink, &event);
    sampled_calls_sample(&self->calls, &event, &stop->regs, &copy);
}

static void send_observation(struct ptrace_source *self, const struct observation *observation)
{
    struct watched_thread *thread = observation->thread;
    struct task *task = tasks_find(self->tasks, thread->tid);
    const struct thread_stats *stats = &thread->schedule.last;
    if (!task)
        return;
    if (strcmp(task->name, stats->task.name) != 0)
        tasks_rename(self->tasks, task, stats->task.name, observation->time_ns);
    if (observation->sample) {
        send_sample(self, task, observation);
    } else if (observation->state == THREAD_GONE) {
        discovery_remove(&self->discovery, thread, observation->time_ns);
    } else {
        if (observation->state == THREAD_BLOCKED && thread->schedule.is_asleep)
            refresh_mappings(self, thread, task);
        tasks_set_state(self->tasks, task, observation->state, MIN(stats->task.cpu, MAX_CPUS - 1),
                        NULL, observation->time_ns);
    }
}

/* Returns whether any was read. */
static bool read_waits(struct ptrace_source *self)
{
    if (!wait_stacks_read(&self->wait_stacks, self->tasks, UINT64_MAX, self->options->stack_size))
        return false;
    vec_each (read, &self->wait_stacks.read)
        if (!sleeps_on(map_pointer(&self->discovery.threads, (uint32_t)read->wait.tid)))
            read->stack.depth = 0;
    wait_stacks_send(&self->wait_stacks, self->tasks, self->now_ns);
    return true;
}

/* A 32-bit program numbers its system calls differently, so a broken one would not be restarted. */
static bool is_32_bit(const struct process *process)
{
    return process->code.space.count && vec_last(&process->code.space)->end <= UINT32_MAX;
}

static void start_stops(struct ptrace_source *self)
{
    vec_each (tid, &self->computing) {
        struct watched_thread *thread = map_pointer(&self->discovery.threads, (uint32_t)*tid);
        if (!thread || thread->is_stopping || thread->unsampled_ns < self->period_ns / 8 ||
            self->now_ns < discovery_process(&self->discovery, thread->pid)->refused_until_ns)
            continue;
        struct task *task = tasks_find(self->tasks, *tid);
        refresh_mappings(self, thread, task);
        if (is_32_bit(task->process)) {
            source_note(self->host, "%s gets no samples: the ptrace sampler is for 64-bit programs",
                        task->process->name);
            continue;
        }
        struct ptrace_stop stop = {.pid = thread->pid,
                                   .tid = *tid,
                                   .clock = self->config->clock,
                                   .stack_size = self->options->stack_size};
        siblings_choose(&self->discovery, thread, &stop);
        thread->is_stopping = tracers_start(&self->tracers, &stop);
        thread->schedule.own_stops += thread->is_stopping;
    }
}

static void catch_up(struct ptrace_source *self)
{
    self->observations.count = self->computing.count = 0;
    tracers_collect(&self->tracers, take_stop, self);
    struct range range = {self->now_ns, clock_now_ns(self->config->clock)};
    size_t index = 0;
    map_each (entry, &self->discovery.threads)
        if (needs_poll(self, entry->pointer, index++))
            poll_thread(self, entry->pointer, range);
    self->ticks++;
    self->now_ns = range.end_ns;

    vec_sort(&self->observations, compare_observations);
    vec_each (observation, &self->observations)
        send_observation(self, observation);
    discovery_grow(&self->discovery, self->now_ns);
    read_waits(self);
    sampled_calls_tick(&self->calls, self->now_ns);
}

static uint64_t ptrace_drain(struct source *source)
{
    struct ptrace_source *self = (struct ptrace_source *)source;
    uint64_t expiries, last_ns = self->now_ns;
    bool is_due = read(source->fd, &expiries, sizeof expiries) > 0;
    if (clock_now_ns(self->config->clock) < self->rest_until_ns)
        return self->now_ns;
    uint64_t before_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
    catch_up(self);
    self->tick_ns = self->now_ns - last_ns;
    /* What else wakes the recorder may be the target's end, and the last chance to count. */
    if (!is_due || self->now_ns - self->checked_at_ns >= MISSED_CHECK_NS) {
        self->checked_at_ns = self->now_ns;
        discovery_report_missed(&self->discovery, self->now_ns);
    }
    target_tick(self->host->target, self->now_ns);
    /* Last, so that a thread does not stand still while its tracer waits for this CPU. */
    if (is_due)
        start_stops(self);
    /* The cap keeps a cost that comes once, such as a module's first use, from leaving a gap. */
    uint64_t cost_ns = MIN(clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns,
                           self->discovery.threads.count * 100 * MICROSECOND);
    self->rest_until_ns = self->now_ns + POLLING_SHARE * cost_ns;
    return self->now_ns;
}

static uint64_t ptrace_flush(struct source *source, uint64_t deadline_ns)
{
    struct ptrace_source *self = (struct ptrace_source *)source;
    catch_up(self);
    while (clock_now_ns(self->config->clock) < deadline_ns && read_waits(self))
        continue;
    discovery_report_missed(&self->discovery, self->now_ns);
    return self->now_ns;
}

static int ptrace_check(struct source *source, struct error *err)
{
    struct ptrace_source *self = (struct ptrace_source *)source;
    if (!triggers_name_functions(&self->config->triggers))
        return 0;
    catch_up(self);
    map_each (entry, &self->discovery.processes)
        ((struct watched_process *)entry->pointer)->mappings.read_at_ns = 0;
    map_each (entry, &self->discovery.threads) {
        const struct watched_thread *thread = entry->pointer;
        refresh_mappings(self, thread, tasks_find(self->tasks, thread->tid));
    }
    return sampled_calls_check(&self->calls, err);
}

static void ptrace_suspend(struct source *source)
{
    tracers_settle(&((struct ptrace_source *)source)->tracers);
}

static void ptrace_close(struct source *source)
{
    struct ptrace_source *self = (struct ptrace_source *)source;
    tracers_free(&self->tracers);
    sampled_calls_free(&self->calls);
    wait_stacks_free(&self->wait_stacks);
    discovery_free(&self->discovery);
    self->tasks->observer = (struct sink){0};
    vec_free(&self->observations);
    vec_free(&self->computing);
    vec_free(&self->frames);
    close(source->fd);
    free(self);
}

/* The first thing asked for that only perf can do, or NULL. */
static const char *beyond_ptrace(const struct sampler_options *options,
                                 const struct source_config *config)
{
    bool has_on_call = trigger_list_find(&config->triggers, SUBJECT_ENTRY) >= 0;
    const struct {
        bool is_asked;
        const char *what;
    } refused[] = {
        {config->scope.kind != SCOPE_PROCESSES && config->scope.kind != SCOPE_THREADS,
         "-a, -C, --cgroup or --uid"},
        {options->events.count, "-e"},
        {options->sample_period, "-c"},
        {options->regs, "--regs"},
        {options->branches, "--branches"},
        {options->buffers.mode == BUFFERS_PER_THREAD && config->scope.kind != SCOPE_THREADS,
         "--per-thread"},
        {options->buffers.size_bytes, "--buffer-size"},
        {options->buffers.limit_bytes, "--total-size-limit"},
        {options->reader_threads, "--threads"},
        {!options->stack_size, "--stack-size 0"},
        {options->sample_hz > HIGHEST_HZ, "-F above 5000"},
        {has_on_call, "--on-call: a breakpoint set through ptrace would outlive a killed recorder, "
                      "and then kill the target (--on-slow and --on-busy need none)"},
    };
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        if (refused[i].is_asked)
            return refused[i].what;
    return NULL;
}

static int start_timer(struct ptrace_source *self, struct error *err)
{
    struct timespec period = {(time_t)(self->period_ns / SECOND), (long)(self->period_ns % SECOND)};
    self->source.fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (timerfd_settime(self->source.fd, 0, &(struct itimerspec){period, period}, NULL) < 0)
        return error_set(err, "cannot make the sampler's timer: too many open files (ulimit -n)");
    return 0;
}

static uint64_t choose_hz(const struct sampler_options *options,
                          const struct trigger_list *triggers)
{
    for (size_t i = 0; i < triggers->count; i++)
        if (triggers->items[i].limit_ns < SHORT_TRIGGER_NS)
            return options->sample_hz;
    return options->given_hz ?: DEFAULT_HZ;
}

static const struct source_type ptrace_source_type = {
    .check = ptrace_check,
    .drain = ptrace_drain,
    .flush = ptrace_flush,
    .suspend = ptrace_suspend,
    .close = ptrace_close,
};

static struct source *ptrace_open(const struct sampler_options *options,
                                  const struct source_config *config,
                                  const struct source_host *host, struct error *err)
{
    const char *beyond = beyond_ptrace(options, config);
    if (!STOP_IS_SUPPORTED)
        error_fill(err, false, "the ptrace sampler runs only on x86-64");
    else if (beyond)
        error_fill(err, options->sampler, "the ptrace sampler cannot honour %s", beyond);
    if (!STOP_IS_SUPPORTED || beyond)
        return NULL;
    struct ptrace_source *self = must_calloc(1, sizeof *self);
    self->source.type = &ptrace_source_type;
    self->options = options;
    self->config = config;
    self->host = host;
    host->info->sample_hz = choose_hz(options, &config->triggers);
    self->period_ns = SECOND / host->info->sample_hz;
    triggers_set_sampling_period(host->triggers, self->period_ns);
    self->now_ns = clock_now_ns(config->clock);
    self->tasks = target_tasks(host->target);
    self->tasks->observer = (struct sink){sampled_calls_observe, &self->calls};
    sampled_calls_init(&self->calls, config, host, options->stack_size);
    if (start_timer(self, err) < 0 ||
        discovery_open(&self->discovery, config, self->tasks, self->now_ns, err) < 0) {
        ptrace_close(&self->source);
        return NULL;
    }
    host->info->sample_event = must_strdup(EVENT_NAME);
    return &self->source;
}

const struct sampler_type ptrace_sampler = {
    .name = "ptrace",
    .limits = "it sees no kernel frames, misses short threads, times states and calls only to the "
              "nearest sample, and its stops can cut a large read or write short",
    .open = ptrace_open,
};
