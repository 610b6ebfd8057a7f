#include "source/polled/polled.h"

#include <errno.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "source/waits/waits.h"

#define HIGHEST_HZ 5000
#define DEFAULT_STACK_SIZE (120 * KIB)

/* A poll costs far more than one of perf's samples does. So the rate is lower, unless a trigger is
 * too short to be timed at it. */
#define DEFAULT_HZ 499
#define SHORT_TRIGGER_NS (10 * MILLISECOND)

/* Polling takes at most one part in this many of a CPU; beyond that, the rate drops. A cost that
 * comes once, such as a module's first use, must not leave a gap, so the rest is bounded. */
#define POLLING_SHARE 4
#define LONGEST_REST_NS_PER_POLL (400 * MICROSECOND)

/* A new process may run for this long before a sampler has found its way into it. */
#define SAMPLER_START_NS (10 * MILLISECOND)

/* After a longer gap, samples may have been lost, and later ones must not take on their time. */
#define HELD_UP_NS (50 * MILLISECOND)

#define MOST_COLLECTS 3

#define LOSS_CHECK_NS (200 * MILLISECOND)
#define SMALLEST_LOSS_NS (20 * MILLISECOND)

/* Something that one tick has found. They are sorted before they are sent. */
struct observation {
    uint64_t time_ns;
    size_t order;
    struct watched_thread *thread;
    enum thread_state state;
    bool is_sample; /* It has the rest, and no state. */
    uint64_t cpu_ns;
    size_t regs_at, stack_at, stack_size, frames_size; /* The frames follow the stack. */
};

static void add_observation(struct polled *self, struct observation observation)
{
    observation.order = self->observations.count;
    vec_push(&self->observations, observation);
}

static int compare_observations(const void *left, const void *right)
{
    const struct observation *a = left, *b = right;
    return ORDER(a->time_ns, b->time_ns) ?: ORDER(a->order, b->order);
}

void polled_add_sample(struct polled *self, struct watched_thread *thread, uint64_t time_ns,
                       uint64_t cpu_ns, const struct regs *regs, struct cursor stack,
                       struct cursor runtime_frames)
{
    add_observation(self, (struct observation){.time_ns = MAX(time_ns, self->now_ns),
                                               .thread = thread,
                                               .is_sample = true,
                                               .cpu_ns = cpu_ns,
                                               .regs_at = self->sampled_regs.count,
                                               .stack_at = self->sampled_stacks.count,
                                               .stack_size = stack.left,
                                               .frames_size = runtime_frames.left});
    vec_push(&self->sampled_regs, *regs);
    buffer_bytes(&self->sampled_stacks, stack.at, stack.left);
    buffer_bytes(&self->sampled_stacks, runtime_frames.at, runtime_frames.left);
    turns_promote(&self->discovery.turns, thread, self->now_ns);
}

static bool sleeps_on(const struct watched_thread *thread)
{
    uint64_t timeslices = thread->schedule.last.counters.timeslices;
    return procfs_schedstat(thread->pid, thread->tid).timeslices == timeslices;
}

static bool is_still_blocked(void *context, const struct task *task)
{
    const struct watched_thread *thread =
        discovery_thread(&((struct polled *)context)->discovery, task->tid);
    return thread && sleeps_on(thread);
}

static void refresh_mappings(struct polled *self, const struct watched_thread *thread)
{
    mappings_refresh(&discovery_process(&self->discovery, thread->pid)->mappings, self->tasks,
                     tasks_find(self->tasks, thread->tid), &thread->schedule.last.task,
                     self->now_ns);
}

static void advance(struct polled *self, struct watched_thread *thread,
                    const struct thread_stats *stats, struct range range)
{
    uint64_t read_ns = clock_now_ns(self->config->clock);
    turns_promote(&self->discovery.turns, thread, read_ns);
    discovery_observe(&self->discovery, thread, stats);
    struct interval interval =
        schedule_advance(&thread->schedule, stats, range, thread->is_stopping);
    for (size_t i = 0; i < interval.count; i++)
        add_observation(self, (struct observation){.time_ns = interval.states[i].start_ns,
                                                   .thread = thread,
                                                   .state = interval.states[i].state});
    /* A poll can be held up after it was dated, and then shows what came later. */
    if (interval.has_several_sleeps || read_ns - range.end_ns > HELD_UP_NS) {
        struct range stretch = {range.start_ns, read_ns};
        sampled_calls_doubt_waits(&self->calls, thread->tid, stretch);
        triggers_doubt_waits(self->host->triggers, thread->tid, stretch);
    }
    thread->is_bursty = interval.has_slept;
    struct watched_process *process = discovery_process(&self->discovery, thread->pid);
    process->ran_ns += interval.running_ns;
    process->stackless_ns += process->is_sampled ? 0 : interval.running_ns;
    if (!process->is_sampled && (!self->taker->event || process->stackless_ns > SAMPLER_START_NS))
        self->stackless_ns += interval.running_ns;
    else if (!self->was_held_up)
        thread->ran_ns[thread->is_bursty] += interval.running_ns;
    if (interval.is_computing)
        vec_push(&self->computing, thread->tid);
    refresh_mappings(self, thread);
}

static void poll_thread(struct polled *self, struct watched_thread *thread, struct range range)
{
    const struct thread_stats *last = &thread->schedule.last;
    /* One file is cheaper than three, but does not show a woken thread that has no CPU yet. */
    if (turns_are_needed(&self->discovery.threads) && thread->schedule.is_asleep &&
        last->counters.timeslices && sleeps_on(thread))
        return;
    struct thread_stats stats;
    bool is_there = thread_stats_read(thread->pid, thread->tid, &stats);
    if (is_there && thread->schedule.is_asleep && stats.task.state == last->task.state &&
        stats.sleeps == last->sleeps && stats.counters.timeslices == last->counters.timeslices)
        return;
    if (is_there)
        advance(self, thread, &stats, range);
    else if (!thread->schedule.is_asleep) /* Its counters have gone with it. */
        add_observation(self, (struct observation){.time_ns = range.start_ns,
                                                   .thread = thread,
                                                   .state = THREAD_UNKNOWN});
    if (!is_there || stats.task.state == 'Z' || stats.task.state == 'X')
        add_observation(self, (struct observation){
                                  .time_ns = range.end_ns, .thread = thread, .state = THREAD_GONE});
}

static void send_sample(struct polled *self, struct task *task,
                        const struct observation *observation)
{
    const struct regs *regs = &self->sampled_regs.items[observation->regs_at];
    struct stack_copy copy = {.address = regs->value[ARCH_NATIVE->sp],
                              .bytes = self->sampled_stacks.items + observation->stack_at,
                              .size = observation->stack_size};
    struct stack_capture capture = {.arch = ARCH_NATIVE,
                                    .tid = task->tid,
                                    .time_ns = observation->time_ns,
                                    .regs = regs,
                                    .copy = &copy};
    if (observation->frames_size)
        capture.runtime_frames = cursor_over(copy.bytes + copy.size, observation->frames_size);
    struct raw_stack stack = stack_walk(&task->process->code, &capture, &self->frames);
    struct event event = task_event(task, EVENT_SAMPLE, observation->time_ns);
    event.sample.name = self->taker->event;
    uint64_t cpu_ns = observation->cpu_ns;
    if (self->taker->weigh && !self->was_held_up)
        cpu_ns = self->taker->weigh(self, observation->thread, cpu_ns);
    event.sample.weight = event.sample.cpu_ns = MAX(cpu_ns / MICROSECOND, 1) * MICROSECOND;
    event.raw_stack = &stack;
    sink_send(self->host->sink, &event);
    sampled_calls_sample(&self->calls, &event, regs, &copy);
}

static void send_observation(struct polled *self, const struct observation *observation)
{
    struct watched_thread *thread = observation->thread;
    struct task *task = tasks_find(self->tasks, thread->tid);
    const struct thread_stats *stats = &thread->schedule.last;
    if (!task)
        return;
    if (strcmp(task->name, stats->task.name) != 0)
        tasks_rename(self->tasks, task, stats->task.name, observation->time_ns);
    if (observation->is_sample)
        send_sample(self, task, observation);
    else if (observation->state == THREAD_GONE)
        discovery_remove(&self->discovery, thread, observation->time_ns);
    else
        tasks_set_state(self->tasks, task, observation->state, MIN(stats->task.cpu, MAX_CPUS - 1),
                        NULL, observation->time_ns);
}

/* Returns whether any was read. */
static bool read_waits(struct polled *self)
{
    size_t count = waits_read(self->waits, UINT64_MAX);
    waits_send(self->waits, self->now_ns);
    return count;
}

/* A call is timed by its waits too, so the end of one must not be noticed late. */
static bool is_in_call(void *context, pid_t tid)
{
    return sampled_calls_has_thread(context, tid);
}

/* Returns the tick's time. A sample that was taken before then, and is collected only at the next
 * tick, will be dated too late. So if we were held up while collecting, we collect again. */
static uint64_t collect(struct polled *self)
{
    uint64_t now_ns = clock_now_ns(self->config->clock), began_ns = 0;
    for (int i = 0; self->taker->collect && i < MOST_COLLECTS && now_ns - began_ns > MILLISECOND;
         i++) {
        began_ns = now_ns;
        self->taker->collect(self);
        now_ns = clock_now_ns(self->config->clock);
    }
    return now_ns;
}

static void catch_up(struct polled *self)
{
    self->observations.count = self->computing.count = 0;
    self->sampled_regs.count = self->sampled_stacks.count = 0;
    struct range range = {self->now_ns, collect(self)};
    self->was_held_up = range.end_ns - range.start_ns > HELD_UP_NS;
    vec_each (sample, &self->observations)
        sample->time_ns = MIN(sample->time_ns, range.end_ns);
    struct turns *turns = &self->discovery.turns;
    turns_next(turns, &self->discovery.threads, range.end_ns, is_in_call, &self->calls);
    vec_each (thread, &turns->due)
        poll_thread(self, *thread, range);
    self->now_ns = range.end_ns;

    vec_sort(&self->observations, compare_observations);
    vec_each (observation, &self->observations)
        send_observation(self, observation);
    read_waits(self);
    discovery_grow(&self->discovery, self->now_ns);
    sampled_calls_tick(&self->calls, self->now_ns);
    goroutine_calls_tick(self->goroutine_calls, self->now_ns);
}

static void report_losses(struct polled *self)
{
    self->checked_at_ns = self->now_ns;
    discovery_report_missed(&self->discovery, self->now_ns);
    if (self->stackless_ns >= SMALLEST_LOSS_NS) {
        loss_send(self->host->sink, self->now_ns, self->stackless_ns / MILLISECOND,
                  "ms of running time with no stacks, which perf_event_open would give");
        self->stackless_ns %= MILLISECOND;
    }
    if (turns_are_slow(&self->discovery.turns))
        source_note(self->host,
                    "with so many threads, those that have slept for long are polled in turns, so "
                    "the end of such a sleep may be seen late and a short wake missed");
}

static uint64_t polled_drain(struct source *source)
{
    struct polled *self = (struct polled *)source;
    uint64_t expiries, last_ns = self->now_ns;
    bool is_due = read(source->fd, &expiries, sizeof expiries) > 0;
    if (clock_now_ns(self->config->clock) < self->rest_until_ns)
        return self->now_ns;
    uint64_t before_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
    catch_up(self);
    self->tick_ns = self->now_ns - last_ns;
    /* What else wakes the recorder may be the target's end, and the last chance to count. */
    if (!is_due || self->now_ns - self->checked_at_ns >= LOSS_CHECK_NS)
        report_losses(self);
    unread_stacks_send(&self->unread_stacks, self->now_ns, false);
    target_tick(self->host->target, self->now_ns);
    /* Last, so that a stopped thread does not stand still while its tracer waits for this CPU. */
    if (is_due && self->taker->request)
        self->taker->request(self);
    self->rest_until_ns =
        self->now_ns + MIN(POLLING_SHARE * (clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns),
                           self->discovery.turns.due.count * LONGEST_REST_NS_PER_POLL);
    return self->now_ns;
}

static uint64_t polled_flush(struct source *source, uint64_t deadline_ns)
{
    struct polled *self = (struct polled *)source;
    catch_up(self);
    while (clock_now_ns(self->config->clock) < deadline_ns && read_waits(self))
        continue;
    report_losses(self);
    unread_stacks_send(&self->unread_stacks, self->now_ns, true);
    return self->now_ns;
}

static int polled_check(struct source *source, struct error *err)
{
    struct polled *self = (struct polled *)source;
    if (!triggers_name_functions(&self->config->triggers))
        return 0;
    catch_up(self);
    map_each (entry, &self->discovery.processes)
        ((struct watched_process *)entry->pointer)->mappings.read_at_ns = 0;
    map_each (entry, &self->discovery.threads)
        refresh_mappings(self, entry->pointer);
    return sampled_calls_check(&self->calls, err);
}

static void polled_suspend(struct source *source)
{
    struct polled *self = (struct polled *)source;
    if (self->taker->suspend)
        self->taker->suspend(self);
}

static void polled_close(struct source *source)
{
    struct polled *self = (struct polled *)source;
    if (self->taker->close)
        self->taker->close(self);
    goroutine_calls_free(self->goroutine_calls);
    sampled_calls_free(&self->calls);
    trigger_functions_free(&self->functions, "seen");
    waits_free(self->waits);
    unread_stacks_stop(&self->unread_stacks);
    discovery_free(&self->discovery);
    self->tasks->observer = (struct sink){0};
    vec_free(&self->observations);
    vec_free(&self->sampled_regs);
    vec_free(&self->sampled_stacks);
    vec_free(&self->computing);
    vec_free(&self->frames);
    close(source->fd);
    free(self);
}

static const struct source_type polled_source_type = {
    .check = polled_check,
    .drain = polled_drain,
    .flush = polled_flush,
    .suspend = polled_suspend,
    .close = polled_close,
};

/* The first thing asked for that only perf can do, or NULL. */
static const char *needs_perf(const struct sampler_options *options,
                              const struct source_config *config)
{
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
        {trigger_list_find(&config->triggers, SUBJECT_ENTRY) >= 0,
         "--on-call, which takes a breakpoint (--on-slow and --on-busy need none)"},
    };
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        if (refused[i].is_asked)
            return refused[i].what;
    return NULL;
}

static int start_timer(struct polled *self, struct error *err)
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
        if (triggers->items[i].limit_ns && triggers->items[i].limit_ns < SHORT_TRIGGER_NS)
            return options->sample_hz;
    return options->given_hz ?: DEFAULT_HZ;
}

size_t polled_stack_size(const struct sampler_options *options)
{
    return options->stack_size_text ? options->stack_size : DEFAULT_STACK_SIZE;
}

struct polled *polled_open(const struct stack_taker *taker, size_t size, uint64_t sample_hz,
                           const struct sampler_options *options,
                           const struct source_config *config, const struct source_host *host,
                           struct error *err)
{
    const char *refused = needs_perf(options, config);
    if (refused) {
        error_fill(err, options->sampler, "the %s sampler cannot honour %s", taker->sampler,
                   refused);
        return NULL;
    }
    uint64_t poll_hz = choose_hz(options, &config->triggers);
    /* A poll takes the CPU from the target. In step with the kernel's tick, it would take all of a
     * tick-driven sampler's samples for long stretches. */
    if (sample_hz)
        poll_hz = poll_hz == DEFAULT_HZ ? poll_hz * 7 / 8 : poll_hz * 9 / 8;
    struct polled *self = must_calloc(1, size);
    *self = (struct polled){.source.type = &polled_source_type,
                            .taker = taker,
                            .config = config,
                            .host = host,
                            .tasks = target_tasks(host->target),
                            .stack_size = polled_stack_size(options),
                            .period_ns = SECOND / poll_hz,
                            .now_ns = clock_now_ns(config->clock)};
    triggers_set_sampling_period(host->triggers, self->period_ns);
    self->tasks->observer = (struct sink){sampled_calls_observe, &self->calls};
    trigger_functions_init(&self->functions, &config->triggers, host->triggers, self->tasks);
    self->goroutine_calls = goroutine_calls_new(host, &self->functions, (struct goroutine_hits){0});
    sampled_calls_init(&self->calls, host, &self->functions, self->stack_size,
                       sample_hz ? SECOND / sample_hz : self->period_ns);
    unread_stacks_start(&self->unread_stacks, host);
    self->waits = waits_new(config, host,
                            (struct waits_options){.stack_size = self->stack_size,
                                                   .is_still_blocked = is_still_blocked,
                                                   .context = self});
    discovery_open(&self->discovery, config, self->tasks, self->now_ns);
    /* Until its exec, a command has the recorder's capabilities, and so cannot be read. */
    bool is_checked = !config->before_exec || taker->use != TARGET_USE_READ;
    if (start_timer(self, err) < 0 ||
        (is_checked && discovery_check(&self->discovery, taker->try_target, taker->use, err) < 0)) {
        polled_close(&self->source);
        return NULL;
    }
    host->info->stack_size = self->stack_size;
    host->info->state_tick_ns = self->period_ns;
    if (taker->event) {
        host->info->sample_event = must_strdup(taker->event);
        host->info->sample_hz = sample_hz ?: poll_hz;
        host->info->samples_kernel = true; /* It goes to the function that made the call. */
    }
    return self;
}

int polled_try_mappings(pid_t tid)
{
    char text[2];
    return file_read_text(text, sizeof text, "/proc/%d/maps", tid) < 0 ? errno : 0;
}
