/* The sampler for where perf_event_open is denied. At each tick it reads the threads' states from
 * /proc, and stops for a moment those that are running. Sleeping threads are read from outside. */
#include <errno.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/units.h"
#include "source/ptrace/bystanders.h"
#include "source/ptrace/holders.h"
#include "source/ptrace/sampled_calls.h"
#include "source/sampler.h"
#include "target/permissions.h"
#include "target/wait_stacks.h"

#define EVENT_NAME "ptrace-clock"
#define HIGHEST_HZ 5000

/* A stop costs the target several times what one of perf's samples does. So the rate is lower,
 * unless a trigger is too short to be timed at it. */
#define DEFAULT_HZ 499
#define SHORT_TRIGGER_NS (10 * MILLISECOND)

/* Looking takes at most one part in this many of a CPU; beyond that, the rate drops. */
#define LOOKING_SHARE 4

/* In a crowd, threads that have slept for long take turns, and get only the cheap look. */
#define CROWD 16
#define LONG_SLEEP_NS (100 * MILLISECOND)
#define SLEEPERS_PER_TICK 32

/* One sample stands for no more running time than this many ticks. */
#define LONGEST_SAMPLE_TICKS 4

#define REFUSAL_PAUSE_NS (100 * MILLISECOND)
#define AUDIT_NS (200 * MILLISECOND)

/* Something that one tick has found. They are sorted before they are sent. */
struct finding {
    uint64_t time_ns;
    size_t order;
    struct watched_thread *thread;
    enum thread_state state;
    const struct hold *sample; /* In place of a state. */
};

struct ptrace_source {
    struct source source;
    const struct sampler_options *options;
    const struct source_config *config;
    const struct source_host *host;

    struct tasks *tasks; /* The target's. */
    struct census census;
    struct holders holders;
    struct wait_stacks wait_stacks;
    struct sampled_calls calls;

    VEC(struct finding) findings;
    struct pid_list at_work;
    struct frame_list frames;

    uint64_t period_ns, tick_ns; /* As asked for, and as it is. */
    uint64_t now_ns, rest_until_ns, audited_at_ns;
    size_t ticks;
};

static void add_finding(struct ptrace_source *self, struct finding finding)
{
    finding.order = self->findings.count;
    vec_push(&self->findings, finding);
}

static int compare_findings(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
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
    census_process(&self->census, thread->pid)->refused_until_ns = self->now_ns + REFUSAL_PAUSE_NS;
    struct diagnosis diagnosis = diagnose_target(thread->tid, cause, TARGET_USE_PTRACE);
    /* Its fix would name each process anew. */
    source_note(self->host, "%s gets no samples: %s (see rearview doctor -p)",
                tasks_find(self->tasks, thread->tid)->process->name, diagnosis.why);
}

static void take_hold(void *context, const struct hold *hold)
{
    struct ptrace_source *self = context;
    struct watched_thread *thread = map_pointer(&self->census.threads, (uint32_t)hold->tid);
    if (!thread)
        return;
    thread->is_held = false;
    if (!hold->has_stopped)
        thread->schedule.excused_sleeps = minus(thread->schedule.excused_sleeps, 1);
    if (hold->error)
        note_refusal(self, thread, hold->error);
    if (hold->has_sample)
        add_finding(self, (struct finding){.time_ns = MAX(hold->time_ns, self->now_ns),
                                           .thread = thread,
                                           .sample = hold});
}

static bool sleeps_on(const struct watched_thread *thread)
{
    uint64_t timeslices = thread->schedule.last.counters.timeslices;
    return procfs_schedstat(thread->pid, thread->tid).timeslices == timeslices;
}

static bool needs_look(const struct ptrace_source *self, const struct watched_thread *thread,
                       size_t index)
{
    size_t count = self->census.threads.count, turns = count / SLEEPERS_PER_TICK + 1;
    if (count <= CROWD || minus(self->now_ns, thread->active_at_ns) < LONG_SLEEP_NS)
        return true;
    return (index + self->ticks) % turns == 0 &&
           (!thread->schedule.last.counters.timeslices || !sleeps_on(thread));
}

static void look_at_thread(struct ptrace_source *self, struct watched_thread *thread,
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
        census_observe(&self->census, thread, &stats);
        struct interval interval =
            schedule_advance(&thread->schedule, &stats, range, thread->is_held);
        for (size_t i = 0; i < interval.count; i++)
            add_finding(self, (struct finding){.time_ns = interval.stays[i].start_ns,
                                               .thread = thread,
                                               .state = interval.stays[i].state});
        thread->unsampled_ns += interval.running_ns;
        if (interval.is_at_work)
            vec_push(&self->at_work, thread->tid);
    }
    if (!is_there || stats.task.state == 'Z' || stats.task.state == 'X')
        add_finding(self, (struct finding){
                              .time_ns = range.end_ns, .thread = thread, .state = THREAD_GONE});
}

static void refresh_mappings(struct ptrace_source *self, const struct watched_thread *thread,
                             struct task *task)
{
    mappings_refresh(&census_process(&self->census, thread->pid)->mappings, self->tasks, task,
                     thread->schedule.last.task.layout, self->now_ns);
}

static void send_sample(struct ptrace_source *self, struct task *task,
                        const struct finding *finding)
{
    const struct hold *hold = finding->sample;
    struct stack_copy copy = {hold->regs.value[ARCH_NATIVE->sp], hold->stack.items,
                              hold->stack.count, false};
    refresh_mappings(self, finding->thread, task);
    struct stack_capture capture = {
        .arch = ARCH_NATIVE, .tid = task->tid, .regs = &hold->regs, .copy = &copy};
    struct raw_stack stack = stack_walk(&task->process->code, &capture, &self->frames);
    uint64_t dur_ns = MIN(finding->thread->unsampled_ns,
                          LONGEST_SAMPLE_TICKS * MAX(self->period_ns, self->tick_ns));
    finding->thread->unsampled_ns = 0;
    struct event event = task_event(task, EVENT_SAMPLE, finding->time_ns);
    event.sample.name = EVENT_NAME;
    event.sample.weight = event.sample.cpu_ns = MAX(dur_ns / MICROSECOND, 1) * MICROSECOND;
    event.raw_stack = &stack;
    sink_send(self->host->sink, &event);
    sampled_calls_sample(&self->calls, &event, &hold->regs, &copy);
}

static void send_finding(struct ptrace_source *self, const struct finding *finding)
{
    struct watched_thread *thread = finding->thread;
    struct task *task = tasks_find(self->tasks, thread->tid);
    const struct thread_stats *stats = &thread->schedule.last;
    if (!task)
        return;
    if (strcmp(task->name, stats->task.name) != 0)
        tasks_rename(self->tasks, task, stats->task.name, finding->time_ns);
    if (finding->sample) {
        send_sample(self, task, finding);
    } else if (finding->state == THREAD_GONE) {
        census_remove(&self->census, thread, finding->time_ns);
    } else {
        if (finding->state == THREAD_BLOCKED && thread->schedule.is_asleep)
            refresh_mappings(self, thread, task);
        tasks_set_state(self->tasks, task, finding->state, MIN(stats->task.cpu, MAX_CPUS - 1), NULL,
                        finding->time_ns);
    }
}

/* Returns whether any was read. */
static bool read_waits(struct ptrace_source *self)
{
    if (!wait_stacks_read(&self->wait_stacks, self->tasks, UINT64_MAX, self->options->stack_size))
        return false;
    vec_each (read, &self->wait_stacks.read)
        if (!sleeps_on(map_pointer(&self->census.threads, (uint32_t)read->wait.tid)))
            read->stack.depth = 0;
    wait_stacks_send(&self->wait_stacks, self->tasks, self->now_ns);
    return true;
}

/* A 32-bit program numbers its system calls differently, so a broken one would not be restarted. */
static bool is_32_bit(const struct process *process)
{
    return process->code.space.count && vec_last(&process->code.space)->end <= UINT32_MAX;
}

static void start_holds(struct ptrace_source *self)
{
    vec_each (tid, &self->at_work) {
        struct watched_thread *thread = map_pointer(&self->census.threads, (uint32_t)*tid);
        if (!thread || thread->is_held || thread->unsampled_ns < self->period_ns / 8 ||
            self->now_ns < census_process(&self->census, thread->pid)->refused_until_ns)
            continue;
        struct task *task = tasks_find(self->tasks, *tid);
        refresh_mappings(self, thread, task);
        if (is_32_bit(task->process)) {
            source_note(self->host, "%s gets no samples: the ptrace sampler is for 64-bit programs",
                        task->process->name);
            continue;
        }
        struct hold hold = {.pid = thread->pid,
                            .tid = *tid,
                            .clock = self->config->clock,
                            .stack_size = self->options->stack_size};
        bystanders_choose(&self->census, thread, &hold);
        thread->is_held = holders_start(&self->holders, &hold);
        thread->schedule.excused_sleeps += thread->is_held;
    }
}

static void catch_up(struct ptrace_source *self)
{
    self->findings.count = self->at_work.count = 0;
    holders_collect(&self->holders, take_hold, self);
    struct range range = {self->now_ns, clock_now_ns(self->config->clock)};
    size_t index = 0;
    map_each (entry, &self->census.threads)
        if (needs_look(self, entry->pointer, index++))
            look_at_thread(self, entry->pointer, range);
    self->ticks++;
    self->now_ns = range.end_ns;

    vec_sort(&self->findings, compare_findings);
    vec_each (finding, &self->findings)
        send_finding(self, finding);
    census_grow(&self->census, self->now_ns);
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
    if (!is_due || self->now_ns - self->audited_at_ns >= AUDIT_NS) {
        self->audited_at_ns = self->now_ns;
        census_audit(&self->census, self->now_ns);
    }
    target_tick(self->host->target, self->now_ns);
    /* Last, so that a thread does not stand still while its holder waits for this CPU. */
    if (is_due)
        start_holds(self);
    /* The cap keeps a cost that comes once, such as a module's first use, from leaving a gap. */
    uint64_t cost_ns = MIN(clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns,
                           self->census.threads.count * 100 * MICROSECOND);
    self->rest_until_ns = self->now_ns + LOOKING_SHARE * cost_ns;
    return self->now_ns;
}

static uint64_t ptrace_flush(struct source *source, uint64_t deadline_ns)
{
    struct ptrace_source *self = (struct ptrace_source *)source;
    catch_up(self);
    while (clock_now_ns(self->config->clock) < deadline_ns && read_waits(self))
        continue;
    census_audit(&self->census, self->now_ns);
    return self->now_ns;
}

static int ptrace_check(struct source *source, struct error *err)
{
    struct ptrace_source *self = (struct ptrace_source *)source;
    if (!triggers_name_functions(&self->config->triggers))
        return 0;
    catch_up(self);
    map_each (entry, &self->census.processes)
        ((struct watched_process *)entry->pointer)->mappings.read_at_ns = 0;
    map_each (entry, &self->census.threads) {
        const struct watched_thread *thread = entry->pointer;
        refresh_mappings(self, thread, tasks_find(self->tasks, thread->tid));
    }
    return sampled_calls_check(&self->calls, err);
}

static void ptrace_suspend(struct source *source)
{
    holders_settle(&((struct ptrace_source *)source)->holders);
}

static void ptrace_close(struct source *source)
{
    struct ptrace_source *self = (struct ptrace_source *)source;
    holders_free(&self->holders);
    sampled_calls_free(&self->calls);
    wait_stacks_free(&self->wait_stacks);
    census_free(&self->census);
    self->tasks->observer = (struct sink){0};
    vec_free(&self->findings);
    vec_free(&self->at_work);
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
    if (!HOLD_IS_HARMLESS)
        error_fill(err, false, "the ptrace sampler runs only on x86-64");
    else if (beyond)
        error_fill(err, options->sampler, "the ptrace sampler cannot honour %s", beyond);
    if (!HOLD_IS_HARMLESS || beyond)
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
        census_open(&self->census, config, self->tasks, self->now_ns, err) < 0) {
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
