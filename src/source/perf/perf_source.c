#include "source/perf/perf_source.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/units.h"
#include "code/kernel_symbols.h"
#include "source/perf/decoder.h"
#include "source/perf/function_watch.h"
#include "source/perf/plan.h"
#include "source/wait_stacks.h"

/* Threads born during the attach are found by looking again, this many times at most. */
#define ATTACH_ROUNDS 4

/* A stack at a switch costs the target about 5 us. Past this rate, about 1% of a CPU, they are left
 * off until it has been calm for a while, and only long waits get their stacks, from outside. */
#define SWITCH_PERIOD_NS (100 * MILLISECOND)
#define SWITCHES_PER_PERIOD 250
#define CALM_NS (500 * MILLISECOND)

#define SHORTEST_READ_WAIT_NS MILLISECOND
#define MODULE_SWEEP_NS (2 * SECOND)

#define LOST_SAMPLES "samples lost because a buffer was full"
#define LOST_SIDEBAND "scheduling records lost because a buffer was full"

struct perf_source {
    struct source source;
    const struct source_config *config;
    const struct source_host *host;
    struct perf_access access;
    struct sampled_events sampled;

    struct channel channels[CHANNEL_COUNT];
    struct event_set events[CHANNEL_HITS]; /* Breakpoints keep their own. */
    struct ring_list heap;

    struct tasks tasks;
    struct decoder decoder;
    struct wait_stacks wait_stacks;

    bool watches_functions;
    struct function_watch watch;
    struct source_host tapped_host; /* The tasks' events pass the watch on their way. */

    /* What the rings have said was lost, and what has been passed on, which may be ahead. */
    uint64_t lost_announced[CHANNEL_COUNT], lost_sent[CHANNEL_COUNT];
    uint64_t stray_samples;
    bool needs_resync;

    uint64_t period_start_ns, busy_at_ns, swept_at_ns;
    bool leaving_is_off;
};

static void send_loss(const struct perf_source *perf, const char *reason, uint64_t count,
                      uint64_t time_ns)
{
    if (count)
        sink_send(perf->host->sink,
                  &(struct event){
                      .type = EVENT_LOSS, .time_ns = time_ns, .name = reason, .value = count});
}

static void account_lost(struct perf_source *perf, enum channel_role role, uint64_t total,
                         uint64_t time_ns)
{
    uint64_t count = minus(total, perf->lost_sent[role]);
    perf->lost_sent[role] += count;
    perf->needs_resync |= count && role == CHANNEL_SIDEBAND;
    send_loss(perf, role == CHANNEL_SIDEBAND ? LOST_SIDEBAND : LOST_SAMPLES, count, time_ns);
}

static void on_sideband(void *context, const struct cpu_ring *from,
                        const struct perf_record *record)
{
    struct perf_source *perf = context;
    if (record->type == PERF_RECORD_LOST)
        account_lost(perf, CHANNEL_SIDEBAND, perf->lost_announced[CHANNEL_SIDEBAND] += record->lost,
                     record->time_ns);
    decoder_sideband(&perf->decoder, record, (uint32_t)from->cpu);
    if (perf->watches_functions)
        breakpoints_follow(&perf->watch.breakpoints, record);
}

static void on_sample(void *context, const struct cpu_ring *from, const struct perf_record *record)
{
    struct perf_source *perf = context;
    if (record->type == PERF_RECORD_LOST)
        account_lost(perf, CHANNEL_SAMPLES, perf->lost_announced[CHANNEL_SAMPLES] += record->lost,
                     record->time_ns);
    else if (record->type == PERF_RECORD_LOST_SAMPLES)
        send_loss(perf, "samples dropped by the hardware", record->lost, record->time_ns);
    else if (record->type == PERF_RECORD_THROTTLE)
        send_loss(perf, "times the kernel throttled sampling", 1, record->time_ns);
    if (record->type != PERF_RECORD_SAMPLE)
        return;
    struct task *task = tasks_find(&perf->tasks, record->tid);
    if (!task) {
        perf->stray_samples += perf->needs_resync;
        return;
    }
    /* A thread born during the attach can have an inherited event and one of its own. */
    uint32_t attachment = event_set_attachment(&perf->events[CHANNEL_SAMPLES], record->id);
    task->attachment = MAX(task->attachment, attachment);
    if (attachment == task->attachment)
        decoder_sample(&perf->decoder, task, record, perf->sampled.items,
                       (struct sample_hints){.cpu = (uint32_t)from->cpu});
}

/* One of these that is lost is no loss: the wait's stack is then read from outside. */
static void on_leaving(void *context, const struct cpu_ring *from, const struct perf_record *record)
{
    struct perf_source *perf = context;
    struct task *task = tasks_find(&perf->tasks, record->tid);
    if (task && record->type == PERF_RECORD_SAMPLE)
        decoder_leaving(&perf->decoder, task, record, &from->channel->attr, (uint32_t)from->cpu);
}

static int attach_thread(struct perf_source *perf, pid_t tid)
{
    for (size_t role = 0; role < COUNT_OF(perf->events); role++)
        if (event_set_attach(&perf->events[role], &perf->channels[role].attr, &perf->channels[role],
                             tid) < 0)
            return -1;
    return 0;
}

/* Attaches to the threads of `pid` that are not in `tried`, and adds them to it. */
static int attach_process(struct perf_source *perf, pid_t pid, struct map *tried, uint64_t time_ns,
                          struct error *err)
{
    struct pid_list tids = {0};
    int result = 0;
    procfs_threads(pid, &tids);
    vec_each (tid, &tids) {
        if (map_number(tried, (uint32_t)*tid))
            continue;
        map_set_number(tried, (uint32_t)*tid, 1);
        if (attach_thread(perf, *tid) == 0) {
            tasks_adopt(&perf->tasks, pid, *tid, time_ns);
        } else if (errno == EACCES && pid != perf->config->pid) {
            source_note(perf->host, "child process %d is not recorded: that needs root", pid);
        } else if (errno != ESRCH) {
            result = perf_explain_attach(pid, err);
            break;
        }
    }
    vec_free(&tids);
    return result;
}

static int attach_running(struct perf_source *perf, struct error *err)
{
    /* The states from /proc are dated before every record, so replaying those leaves the truth. */
    uint64_t time_ns = clock_now_ns(perf->config->clock);
    struct pid_list pids = {0};
    struct map tried = {0};
    vec_push(&pids, perf->config->pid);
    int result = 0;
    for (size_t round = 0, before = SIZE_MAX; round < ATTACH_ROUNDS && tried.count != before;
         round++) {
        before = tried.count;
        procfs_add_descendants(&pids);
        for (size_t i = 0; i < pids.count && result == 0; i++)
            result = attach_process(perf, pids.items[i], &tried, time_ns, err);
    }
    vec_free(&pids);
    map_free(&tried);
    if (result == 0 && !perf->tasks.threads.count)
        return error_set(err, "process %d has exited; check the id with ps", perf->config->pid);
    return result;
}

static void perf_close(struct source *source)
{
    struct perf_source *perf = (struct perf_source *)source;
    function_watch_free(&perf->watch);
    for (size_t role = 0; role < COUNT_OF(perf->events); role++)
        event_set_close(&perf->events[role]);
    for (unsigned role = 0; role < CHANNEL_COUNT; role++)
        channel_close(&perf->channels[role]);
    close(source->fd);
    wait_stacks_free(&perf->wait_stacks);
    decoder_free(&perf->decoder);
    tasks_free(&perf->tasks);
    sampled_events_free(&perf->sampled);
    vec_free(&perf->heap);
    vec_free(&perf->access.cpus);
    free(perf);
}

static int start(struct perf_source *perf, struct error *err)
{
    const struct source_config *config = perf->config;
    if (perf_access_probe(&perf->access, config->clock, err) < 0 ||
        sampled_events_plan(&perf->sampled, &perf->access, config, err) < 0 ||
        plan_channels(perf->channels, &perf->sampled, &perf->access, config, perf->host,
                      perf->source.fd, err) < 0)
        return -1;
    perf->decoder = (struct decoder){
        .tasks = &perf->tasks,
        .arch = ARCH_NATIVE,
        .kernel = module_new_kernel(),
    };
    perf->host->info->sample_event = must_strdup(perf->sampled.items[0].name);
    perf->host->info->sample_hz = config->sample_hz;
    perf->host->info->samples_kernel = perf->access.kernel;
    if (perf->access.kernel && kernel_symbols_hidden())
        source_note(
            perf->host,
            "kernel functions have no names; run as root, with kernel.kptr_restrict below 2");
    if (!config->before_exec)
        return attach_running(perf, err);
    return attach_thread(perf, config->pid) < 0 ? perf_explain_attach(config->pid, err) : 0;
}

static void tap(void *context, const struct event *event)
{
    struct perf_source *perf = context;
    sink_send(perf->host->sink, event);
    slow_calls_observe(&perf->watch.slow_calls, event);
}

static struct source *perf_source_open(const struct source_config *config,
                                       const struct source_host *host, struct error *err)
{
    struct perf_source *perf = must_calloc(1, sizeof *perf);
    perf->source = (struct source){&perf_source_type, epoll_create1(EPOLL_CLOEXEC)};
    perf->config = config;
    perf->host = host;
    perf->watches_functions = triggers_name_functions(&config->triggers);
    perf->tapped_host = *host;
    perf->tapped_host.sink = (struct sink){tap, perf};
    tasks_init(&perf->tasks, perf->watches_functions ? &perf->tapped_host : host);
    function_watch_init(&perf->watch, config, &perf->tasks, &perf->channels[CHANNEL_HITS],
                        host->sink);
    perf->channels[CHANNEL_HITS] =
        (struct channel){.handle = function_watch_hit, .context = &perf->watch};
    perf->channels[CHANNEL_SIDEBAND] = (struct channel){.handle = on_sideband, .context = perf};
    perf->channels[CHANNEL_SAMPLES] = (struct channel){.handle = on_sample, .context = perf};
    perf->channels[CHANNEL_LEAVING] = (struct channel){.handle = on_leaving, .context = perf};
    if (start(perf, err) == 0)
        return &perf->source;
    perf_close(&perf->source);
    return NULL;
}

static int perf_check(struct source *source, struct error *err)
{
    struct perf_source *perf = (struct perf_source *)source;
    if (!perf->watches_functions)
        return 0;
    breakpoints_arm_all(&perf->watch.breakpoints);
    return breakpoints_check(&perf->watch.breakpoints, err);
}

static uint64_t catch_up(struct perf_source *perf)
{
    uint64_t now_ns = clock_now_ns(perf->config->clock);
    function_watch_prepare(&perf->watch, now_ns);
    channels_merge(perf->channels, CHANNEL_COUNT, now_ns, &perf->heap);
    if (perf->needs_resync) {
        tasks_resync(&perf->tasks, now_ns);
        if (perf->watches_functions)
            breakpoints_arm_all(&perf->watch.breakpoints);
        send_loss(perf, LOST_SAMPLES, perf->stray_samples, now_ns);
        perf->needs_resync = false;
        perf->stray_samples = 0;
    }
    return now_ns;
}

static void pace_leaving_stacks(struct perf_source *perf, uint64_t now_ns)
{
    if (perf->decoder.switch_count > SWITCHES_PER_PERIOD)
        perf->busy_at_ns = now_ns;
    if (now_ns - perf->period_start_ns >= SWITCH_PERIOD_NS) {
        perf->period_start_ns = now_ns;
        perf->decoder.switch_count = 0;
    }
    bool off = now_ns - perf->busy_at_ns < CALM_NS;
    if (off != perf->leaving_is_off)
        event_set_enable(&perf->events[CHANNEL_LEAVING], !off);
    perf->leaving_is_off = off;
}

/* Returns whether any was read, and then moves `now_ns` on. */
static bool read_waits(struct perf_source *perf, uint64_t before_ns, uint64_t *now_ns)
{
    if (!wait_stacks_read(&perf->wait_stacks, &perf->tasks, before_ns, perf->config->stack_size))
        return false;
    *now_ns = catch_up(perf);
    wait_stacks_send(&perf->wait_stacks, &perf->tasks, *now_ns);
    return true;
}

static uint64_t perf_drain(struct source *source)
{
    struct perf_source *perf = (struct perf_source *)source;
    uint64_t now_ns = catch_up(perf);
    read_waits(perf, now_ns - SHORTEST_READ_WAIT_NS, &now_ns);
    pace_leaving_stacks(perf, now_ns);
    if (perf->watches_functions)
        function_watch_tick(&perf->watch, now_ns);
    if (now_ns - perf->swept_at_ns >= MODULE_SWEEP_NS) {
        perf->swept_at_ns = now_ns;
        module_cache_sweep(perf->tasks.modules);
    }
    return now_ns;
}

static uint64_t perf_flush(struct source *source, uint64_t deadline_ns)
{
    struct perf_source *perf = (struct perf_source *)source;
    uint64_t now_ns = catch_up(perf), asked_ns = now_ns;
    while (now_ns < deadline_ns && read_waits(perf, asked_ns, &now_ns))
        continue;
    /* A ring tells of its loss only with the next record, which may never come. */
    account_lost(perf, CHANNEL_SIDEBAND, event_set_lost(&perf->events[CHANNEL_SIDEBAND]), now_ns);
    account_lost(perf, CHANNEL_SAMPLES, event_set_lost(&perf->events[CHANNEL_SAMPLES]), now_ns);
    return catch_up(perf);
}

const struct source_type perf_source_type = {
    .open = perf_source_open,
    .check = perf_check,
    .drain = perf_drain,
    .flush = perf_flush,
    .close = perf_close,
};
