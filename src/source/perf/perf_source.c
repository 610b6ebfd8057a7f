/* The sampler that takes stacks and scheduling from perf_event_open. */
#include <sys/epoll.h>
#include <unistd.h>

#include "base/units.h"
#include "code/symbols/kernel_symbols.h"
#include "source/perf/collector.h"
#include "target/permissions.h"

#define SHORTEST_READ_WAIT_NS MILLISECOND
#define SWEEP_NS SECOND

#define LOST_SAMPLES "samples lost because a buffer was full"
#define LOST_SIDEBAND LOSS_OF_SCHEDULING " lost because a buffer was full"

static const struct source_type perf_source_type;

static void account_lost(struct collector *perf, enum ring_role role, uint64_t total,
                         uint64_t time_ns)
{
    uint64_t count = minus(total, perf->lost_sent[role]);
    perf->lost_sent[role] += count;
    perf->needs_resync |= count && role == RINGS_SIDEBAND;
    loss_send(perf->host->sink, time_ns, count,
              role == RINGS_SIDEBAND ? LOST_SIDEBAND : LOST_SAMPLES);
}

static struct task *task_of(const struct collector *perf, const struct perf_record *record)
{
    return target_task(perf->host->target, record->pid, record->tid, record->time_ns);
}

static void on_sideband(void *context, const struct perf_ring *from,
                        const struct perf_record *record)
{
    struct collector *perf = context;
    if (record->type == PERF_RECORD_LOST)
        account_lost(perf, RINGS_SIDEBAND, perf->lost_announced[RINGS_SIDEBAND] += record->lost,
                     record->time_ns);
    if (record->type == PERF_RECORD_SAMPLE) {
        scheduler_sample(perf, from, record);
        return;
    }
    /* On whole CPUs, the idle task and all outside our PID namespace have the id 0. */
    if (record->type == PERF_RECORD_LOST || record->tid <= 0)
        return;
    bool is_exec = record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC;
    if (record->type == PERF_RECORD_EXIT)
        target_note_exit(perf->host->target, record->tid, record->time_ns);
    if (record->type != PERF_RECORD_FORK && !task_of(perf, record) && !is_exec)
        return;
    decoder_sideband(&perf->decoder, record, (uint32_t)from->cpu);
    readers_follow(&perf->readers, record);
}

static void perf_follow(struct source *source, const struct task_change *change)
{
    struct collector *perf = (struct collector *)source;
    perf->threads_changed |= change->kind != TASK_NAMED && change->kind != TASK_MAPPED;
    if (change->kind == TASK_ENDED &&
        map_pointer(&perf->thread_events, (uint32_t)change->task->tid))
        vec_push(&perf->ended, change->task->tid);
    scheduler_follow(perf, change);
    breakpoint_hits_follow(perf->hits, change);
}

static void on_sample(void *context, const struct perf_ring *from, const struct perf_record *record)
{
    struct collector *perf = context;
    if (record->type == PERF_RECORD_LOST)
        account_lost(perf, RINGS_SAMPLES, perf->lost_announced[RINGS_SAMPLES] += record->lost,
                     record->time_ns);
    else if (record->type == PERF_RECORD_LOST_SAMPLES)
        loss_send(perf->host->sink, record->time_ns, record->lost,
                  "samples dropped by the hardware");
    else if (record->type == PERF_RECORD_THROTTLE)
        loss_send(perf->host->sink, record->time_ns, 1, "times the kernel throttled sampling");
    if (record->type != PERF_RECORD_SAMPLE)
        return;
    struct task *task = task_of(perf, record);
    const struct sampled_event *sampled = map_pointer(&from->ring_set->layouts, record->id);
    if (!task || !sampled) {
        perf->stray_samples += perf->needs_resync;
        return;
    }
    /* A thread born during the attach can have an inherited event and one of its own. */
    uint32_t attachment = event_set_attachment(&perf->events[RINGS_SAMPLES], record->id);
    task->attachment = MAX(task->attachment, attachment);
    if (attachment != task->attachment)
        return;
    if (record->sample.regs_abi == PERF_SAMPLE_REGS_ABI_32 && !perf->has_32_bit)
        source_note(perf->host, "a 32-bit program's stacks are not unwound; if it has frame "
                                "pointers, --stack-size 0 follows them");
    perf->has_32_bit |= record->sample.regs_abi == PERF_SAMPLE_REGS_ABI_32;
    struct raw_stack stack;
    uint64_t cgroup = record->sample.cgroup_id;
    decoder_sample(&perf->decoder, task, record, sampled,
                   (struct sample_hints){
                       .cpu = record->cpu,
                       .stack = readers_stack(&perf->readers, from, &stack) ? &stack : NULL,
                       .cgroup = cgroup ? cgroup_name(&perf->cgroups, cgroup, task->tid) : NULL});
}

/* A lost record here is not reported, because the wait's stack is then taken in another way. */
static void on_switch_out(void *context, const struct perf_ring *from,
                          const struct perf_record *record)
{
    if (record->type == PERF_RECORD_SAMPLE)
        scheduler_sample(context, from, record);
}

static void perf_close(struct source *source)
{
    struct collector *perf = (struct collector *)source;
    readers_free(&perf->readers);
    breakpoint_hits_free(perf->hits);
    thread_buffers_free(perf);
    scheduler_free(&perf->scheduler);
    for (size_t role = 0; role < COUNT_OF(perf->events); role++)
        event_set_close(&perf->events[role]);
    for (unsigned role = 0; role < RING_ROLE_COUNT; role++)
        ring_set_close(&perf->ring_sets[role]);
    close(source->fd);
    waits_free(perf->waits);
    decoder_free(&perf->decoder);
    sampled_events_free(&perf->sampled);
    buffer_budget_free(&perf->budget);
    cgroup_names_free(&perf->cgroups);
    vec_free(&perf->heap);
    vec_free(&perf->access.cpus);
    free(perf);
}

/* CLOCK_BOOTTIME runs on while the machine is suspended, and the other clocks do not. Returns
 * whether the difference has grown. */
static bool follow_suspends(struct collector *perf)
{
    uint64_t boot_ns = clock_now_ns(CLOCK_BOOTTIME);
    if (minus(boot_ns, clock_now_ns(CLOCK_MONOTONIC)) < perf->suspended_ns + MILLISECOND)
        return false;
    struct clock_pair pair = clock_correlate(CLOCK_MONOTONIC, CLOCK_BOOTTIME);
    perf->suspended_ns = minus(pair.other_ns, pair.time_ns);
    if (perf->config->clock == CLOCK_BOOTTIME)
        for (unsigned role = 0; role < RING_ROLE_COUNT; role++)
            perf->ring_sets[role].clock_offset_ns = perf->suspended_ns;
    return true;
}

static int start(struct collector *perf, struct error *err)
{
    const struct source_config *config = perf->config;
    if (perf_access_probe(&perf->access, config->clock, err) < 0)
        return -1;
    perf->access.converts_boot_clock = true;
    follow_suspends(perf);
    if (sampled_events_plan(&perf->sampled, &perf->access, perf->options, config, err) < 0 ||
        plan_rings(&(struct plan){perf->ring_sets, &perf->budget, &perf->sampled, &perf->access,
                                  perf->options, config, perf->host},
                   err) < 0)
        return -1;
    perf->decoder = (struct decoder){
        .tasks = perf->tasks,
        .arch = ARCH_NATIVE,
        .kernel = module_new_kernel(),
    };
    const struct sampled_event *main_event = perf->sampled.items;
    vec_each (event, &perf->sampled)
        if (event->time != SAMPLE_TIME_NONE)
            main_event = event;
    perf->host->info->sample_event = must_strdup(main_event->name);
    perf->host->info->sample_hz = main_event->attr.freq ? main_event->attr.sample_freq : 0;
    perf->host->info->samples_kernel = perf->access.kernel;
    if (perf->access.kernel && kernel_symbols_hidden())
        source_note(
            perf->host,
            "kernel functions have no names; run as root, with kernel.kptr_restrict below 2");
    scheduler_plan(perf);
    perf->waits = waits_new(config, perf->host,
                            (struct waits_options){.stack_size = perf->options->stack_size,
                                                   .may_watch = !perf->scheduler.notice_attr.size});
    readers_start(&perf->readers, perf->options->reader_threads, &perf->access);
    return scheduler_attach(perf, err) ?: attach_scope(perf, err);
}

static struct source *perf_source_open(const struct sampler_options *options,
                                       const struct source_config *config,
                                       const struct source_host *host, struct error *err)
{
    if (clock_is_shifted(config->clock)) {
        error_fill(err, false,
                   "a time namespace shifts the clock here, and perf events ignore that; record "
                   "from outside the namespace, or use --sampler ptrace");
        return NULL;
    }
    struct collector *perf = must_calloc(1, sizeof *perf);
    perf->source = (struct source){.type = &perf_source_type, .fd = epoll_create1(EPOLL_CLOEXEC)};
    perf->options = options;
    perf->config = config;
    perf->host = host;
    triggers_set_sampling_period(host->triggers, SECOND / options->sample_hz);
    perf->tasks = target_tasks(host->target);
    perf->hits = breakpoint_hits_new(config, host, &perf->ring_sets[RINGS_HITS]);
    perf->ring_sets[RINGS_SIDEBAND] = (struct ring_set){.handle = on_sideband, .context = perf};
    perf->ring_sets[RINGS_SAMPLES] = (struct ring_set){.handle = on_sample, .context = perf};
    perf->ring_sets[RINGS_SWITCH_OUT] = (struct ring_set){.handle = on_switch_out, .context = perf};
    for (unsigned role = 0; role < RING_ROLE_COUNT; role++)
        perf->ring_sets[role].epoll_fd = perf->source.fd;
    if (start(perf, err) == 0)
        return &perf->source;
    perf_close(&perf->source);
    return NULL;
}

static int perf_check(struct source *source, struct error *err)
{
    return breakpoint_hits_check(((struct collector *)source)->hits, err);
}

static uint64_t catch_up(struct collector *perf)
{
    uint64_t now_ns = clock_now_ns(perf->config->clock);
    bool was_suspended = follow_suspends(perf);
    breakpoint_hits_prepare(perf->hits, now_ns);
    readers_unwind(&perf->readers, &perf->ring_sets[RINGS_SAMPLES], &perf->decoder, now_ns);
    ring_sets_merge(perf->ring_sets, RING_ROLE_COUNT, now_ns, &perf->heap);
    waits_send(perf->waits, now_ns);
    loss_send(perf->host->sink, now_ns, was_suspended && perf->config->clock != CLOCK_BOOTTIME,
              "times the machine was suspended, for a time that only --clock boot counts");
    if (perf->needs_resync) {
        tasks_resync(perf->tasks, now_ns);
        loss_send(perf->host->sink, now_ns, perf->stray_samples, LOST_SAMPLES);
        perf->needs_resync = false;
        perf->stray_samples = 0;
    }
    if (perf->threads_changed && perf->options->buffers.mode == BUFFERS_PER_THREAD)
        thread_buffers_update(perf);
    perf->threads_changed = false;
    thread_buffers_send_untraced(perf, now_ns);
    return now_ns;
}

static uint64_t perf_drain(struct source *source)
{
    struct collector *perf = (struct collector *)source;
    uint64_t now_ns = catch_up(perf);
    waits_read(perf->waits, now_ns - SHORTEST_READ_WAIT_NS);
    scheduler_tick(perf, now_ns);
    breakpoint_hits_tick(perf->hits, now_ns);
    target_tick(perf->host->target, now_ns);
    if (perf->config->scope.kind == SCOPE_USER && now_ns - perf->swept_at_ns >= SWEEP_NS) {
        perf->swept_at_ns = now_ns;
        attach_new_processes(perf, now_ns);
    }
    return now_ns;
}

static uint64_t perf_flush(struct source *source, uint64_t deadline_ns)
{
    struct collector *perf = (struct collector *)source;
    uint64_t now_ns = catch_up(perf), asked_ns = now_ns;
    for (size_t count = 1; count && now_ns < deadline_ns; now_ns = catch_up(perf))
        count = waits_read(perf->waits, asked_ns);
    /* A ring tells of its loss only with the next record, which may never come. */
    account_lost(perf, RINGS_SIDEBAND,
                 event_set_lost(&perf->events[RINGS_SIDEBAND]) +
                     event_set_lost(&perf->scheduler.notice_events),
                 now_ns);
    account_lost(perf, RINGS_SAMPLES,
                 event_set_lost(&perf->events[RINGS_SAMPLES]) + thread_buffers_lost(perf), now_ns);
    return catch_up(perf);
}

static const struct source_type perf_source_type = {
    .check = perf_check,
    .drain = perf_drain,
    .flush = perf_flush,
    .follow = perf_follow,
    .close = perf_close,
};

static bool is_denied(struct error *why)
{
    int failure = perf_try();
    if (is_denial(failure))
        error_fill(why, false, "no permission for perf_event_open: %s",
                   diagnosis_text(diagnose_perf(failure, PERF_USE_OWN)).text);
    return is_denial(failure);
}

const struct sampler_type perf_sampler = {
    .name = "perf",
    .is_denied = is_denied,
    .open = perf_source_open,
};
