/* The sampler that takes stacks and scheduling from perf_event_open. */
#include <inttypes.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/units.h"
#include "code/symbols/kernel_symbols.h"
#include "source/perf/collector.h"
#include "target/permissions.h"

#define SHORTEST_READ_WAIT_NS MILLISECOND

/* eBPF tells of a wait as it ends. A server's threads have too many of a few milliseconds to read
 * each from /proc as well. */
#define STEADY_READ_WAIT_NS (20 * MILLISECOND)

#define SWEEP_NS SECOND

/* Triggers look at a thread after a drain. What they read then can open a span after the next. */
#define TRIGGER_LAG_DRAINS 2

/* A thread that runs half of the time counts as busy, like one that switches often. */
#define SWITCHES_PER_SAMPLE 5

/* In a period. Breakpoints add 4 us to each switch in a virtual machine, and so 2% at this pace. */
#define MOST_SWITCHES_UNTIL_HECTIC 500

#define LOST_SAMPLES "samples lost because a buffer was full"
#define LOST_SIDEBAND LOSS_OF_SCHEDULING " lost because a buffer was full"
#define LOST_AT_HOTPLUG LOSS_OF_SCHEDULING " and samples lost for a moment as a CPU came online"
#define LOST_ON_NEW_CPU LOSS_OF_SCHEDULING " and samples lost on an added CPU, a second's each"

static const struct source_type perf_source_type;

static void account_lost(struct collector *perf, enum ring_role role, uint64_t total,
                         uint64_t time_ns)
{
    uint64_t count = minus(total, perf->lost_sent[role]);
    perf->lost_sent[role] += count;
    perf->needs_resync |= count && role != RINGS_SAMPLES;
    loss_send(perf->host->sink, time_ns, count,
              role == RINGS_SAMPLES ? LOST_SAMPLES : LOST_SIDEBAND);
}

static struct task *task_of(const struct collector *perf, const struct perf_record *record)
{
    struct task *task = tasks_find(perf->tasks, record->tid);
    if (task || !scope_is_whole_cpus(&perf->config->scope))
        return task;
    readers_stop_for(perf->readers, 0);
    return target_task(perf->host->target, record->pid, record->tid, record->time_ns);
}

/* Whether the record brings in a thread that is not in the table yet. */
static bool is_newcomer(struct collector *perf, const struct perf_record *record)
{
    bool sees_strangers = perf->scheduler.sees_all_sideband;
    if (record->type == PERF_RECORD_FORK)
        return !sees_strangers || tasks_find(perf->tasks, record->parent_tid);
    if (record->type != PERF_RECORD_COMM || !(record->misc & PERF_RECORD_MISC_COMM_EXEC))
        return false;
    bool is_command = perf->awaits_exec && record->pid == perf->config->pid;
    perf->awaits_exec &= !is_command;
    return !sees_strangers || is_command || tasks_find_process(perf->tasks, record->pid);
}

static bool changes_mappings(const struct perf_record *record)
{
    return record->type == PERF_RECORD_MMAP2 || record->type == PERF_RECORD_COMM ||
           (record->type == PERF_RECORD_FORK && record->pid == record->tid);
}

static void take_sideband(struct collector *perf, const struct perf_ring *from,
                          const struct perf_record *record)
{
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
    if (record->type == PERF_RECORD_EXIT)
        target_note_exit(perf->host->target, record->tid, record->time_ns);
    if (!is_newcomer(perf, record) && (record->type == PERF_RECORD_FORK || !task_of(perf, record)))
        return;
    if (record->type == PERF_RECORD_FORK && perf->scheduler.clocks)
        clocks_note_birth(perf->scheduler.clocks, record);
    if (record->type != PERF_RECORD_SWITCH && record->type != PERF_RECORD_SWITCH_CPU_WIDE)
        readers_stop_for(perf->readers, changes_mappings(record) ? record->pid : 0);
    decoder_sideband(&perf->decoder, record, (uint32_t)from->cpu);
}

static void lose_states(struct collector *perf, uint64_t time_ns)
{
    tasks_lose_states(perf->tasks, time_ns);
    perf->needs_resync = true;
}

/* Any thread may have run on that CPU since, whatever the other CPUs' records say. */
static bool may_lack_switches_after(const struct perf_ring *from)
{
    return from->ring_set->attr.context_switch &&
           ring_may_have_gap_after(&from->ring, from->next_size);
}

static void on_sideband(void *context, const struct perf_ring *from,
                        const struct perf_record *record)
{
    take_sideband(context, from, record);
    if (may_lack_switches_after(from))
        lose_states(context, record->time_ns);
}

static void on_logged_switch(void *context, const struct perf_ring *from,
                             const struct perf_record *record)
{
    if (record->id)
        scheduler_recall_stack(context, from, record);
    on_sideband(context, from, record);
}

static void perf_follow(struct source *source, const struct task_change *change)
{
    struct collector *perf = (struct collector *)source;
    perf->threads_changed |= change->kind != TASK_NAMED && change->kind != TASK_MAPPED;
    if (change->kind == TASK_ENDED &&
        map_pointer(&perf->thread_events, (uint32_t)change->task->tid))
        vec_push(&perf->ended, change->task->tid);
    if (change->kind != TASK_FOUND && change->kind != TASK_NAMED)
        perf->changed_at_ns = change->time_ns;
    scheduler_follow(perf, change);
    alarm_follow(&perf->alarm, change);
    breakpoint_hits_follow(perf->hits, change);
}

static struct raw_stack walk_sample(const void *context, const struct task *task,
                                    const struct perf_record *record,
                                    const struct perf_event_attr *attr, struct frame_list *frames)
{
    return decoder_walk(&((const struct collector *)context)->decoder, task, record, attr, frames);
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
    struct perf_record restored;
    if (perf->scheduler.clocks) {
        restored = scheduler_restore_sample(perf, record);
        record = &restored;
        sampled = perf->sampled.items;
    }
    if (!task || !sampled) {
        perf->stray_samples += perf->needs_resync;
        return;
    }
    /* A thread born during the attach can have an inherited event and one of its own. */
    uint32_t attachment = event_set_attachment(&perf->events[RINGS_SAMPLES], record->id);
    task->attachment = MAX(task->attachment, attachment);
    if (attachment != task->attachment)
        return;
    perf->sample_count++;
    struct raw_stack stack;
    if (!readers_stack(perf->readers, from, &stack))
        stack = decoder_walk(&perf->decoder, task, record, &sampled->attr, &perf->decoder.frames);
    breakpoint_hits_mark_sample(perf->hits, task, &stack);
    uint64_t cgroup = record->sample.cgroup_id;
    decoder_sample(&perf->decoder, task, record, sampled,
                   (struct sample_hints){
                       .cpu = record->cpu,
                       .stack = &stack,
                       .cgroup = cgroup ? cgroup_name(&perf->cgroups, cgroup, task->tid) : NULL});
}

/* The kernel's count of lost records does not tell the kinds apart, so it goes to the samples. */
static void on_sample_or_sideband(void *context, const struct perf_ring *from,
                                  const struct perf_record *record)
{
    struct collector *perf = context;
    if (record->type == PERF_RECORD_SAMPLE || record->type == PERF_RECORD_LOST ||
        record->type == PERF_RECORD_THROTTLE)
        on_sample(perf, from, record);
    else
        take_sideband(perf, from, record);
    if (may_lack_switches_after(from)) {
        lose_states(perf, record->time_ns);
        loss_send(perf->host->sink, record->time_ns, 1, LOST_SIDEBAND);
    }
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
    readers_free(perf->readers);
    breakpoint_hits_free(perf->hits);
    thread_buffers_free(perf);
    alarm_close_bells(&perf->alarm);
    scheduler_free(&perf->scheduler);
    for (size_t role = 0; role < COUNT_OF(perf->events); role++)
        event_set_close(&perf->events[role]);
    for (unsigned role = 0; role < RING_ROLE_COUNT; role++)
        ring_set_close(&perf->ring_sets[role]);
    close(source->fd);
    waits_free(perf->waits);
    unread_stacks_stop(&perf->unread_stacks);
    cpu_watch_close(&perf->cpus);
    decoder_free(&perf->decoder);
    sampled_events_free(&perf->sampled);
    buffer_budget_free(&perf->budget);
    cgroup_names_free(&perf->cgroups);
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
    perf->first_thread_count = attach_count_threads(perf);
    if (sampled_events_plan(&perf->sampled, &perf->access, perf->options, config, err) < 0 ||
        plan_rings(&(struct plan){perf->ring_sets, &perf->budget, &perf->sampled, &perf->access,
                                  &perf->cpus.covered, perf->options, config, perf->host,
                                  perf->first_thread_count},
                   err) < 0)
        return -1;
    if (!perf->ring_sets[RINGS_SIDEBAND].rings.count)
        perf->ring_sets[RINGS_SAMPLES].handle = on_sample_or_sideband;
    perf->decoder = (struct decoder){
        .tasks = perf->tasks,
        .arch = ARCH_NATIVE,
        .kernel = module_new_kernel(),
        .watches = write_watches_new(),
    };
    const struct sampled_event *main_event = perf->sampled.items;
    vec_each (event, &perf->sampled)
        if (event->time != SAMPLE_TIME_NONE)
            main_event = event;
    perf->host->info->sample_event = must_strdup(main_event->name);
    perf->host->info->sample_hz = main_event->attr.freq ? main_event->attr.sample_freq : 0;
    if (main_event->attr.freq && sampled_events_hz(perf->options) < perf->options->sample_hz)
        source_note(perf->host,
                    "the default rate is %" PRIu64 " Hz, since kernel.perf_event_max_sample_rate "
                    "is low; raise that with sysctl",
                    sampled_events_hz(perf->options));
    perf->host->info->samples_kernel = perf->access.kernel;
    bool hides_names = perf->access.kernel && kernel_symbols_hidden();
    if (hides_names)
        source_note(
            perf->host,
            "kernel functions have no names; run as root, with kernel.kptr_restrict below 2");
    scheduler_plan(perf);
    if (perf->scheduler.programs && !hides_names)
        perf->decoder.kernel->namer_fd = ebpf_open_kernel_namer(perf->scheduler.programs);
    perf->alarm =
        (struct alarm){.ring_sets = perf->ring_sets,
                       .tasks = perf->tasks,
                       .triggers = perf->host->triggers,
                       .programs = perf->scheduler.clocks ? perf->scheduler.programs : NULL,
                       .epoll_fd = perf->source.fd};
    if (perf->options->stack_size || perf->access.kernel)
        unread_stacks_start(&perf->unread_stacks, perf->host);
    perf->waits = waits_new(config, perf->host,
                            (struct waits_options){.stack_size = perf->options->stack_size,
                                                   .has_late_stacks = perf->scheduler.programs,
                                                   .may_watch = !perf->scheduler.notice_attr.size});
    epoll_ctl(perf->source.fd, EPOLL_CTL_ADD, waits_fd(perf->waits),
              &(struct epoll_event){.events = EPOLLIN});
    perf->readers = readers_new(perf->options->reader_threads, &perf->access, perf->tasks);
    if (scheduler_attach(perf, err) < 0 || attach_scope(perf, err) < 0)
        return -1;
    scheduler_add_processes(perf);
    return 0;
}

static struct source *perf_source_open(const struct sampler_options *options,
                                       const struct source_config *config,
                                       const struct source_host *host, struct error *err)
{
    if (clock_is_shifted(config->clock)) {
        error_fill(err, false,
                   "a time namespace shifts the clock here, and perf events ignore that; record "
                   "from outside the namespace, or use --sampler timer (for a command) or proc");
        return NULL;
    }
    struct collector *perf = must_calloc(1, sizeof *perf);
    perf->source = (struct source){.type = &perf_source_type, .fd = epoll_create1(EPOLL_CLOEXEC)};
    perf->options = options;
    perf->awaits_exec = config->before_exec;
    cpu_watch_open(&perf->cpus);
    perf->config = config;
    perf->host = host;
    triggers_set_sampling_period(host->triggers, SECOND / sampled_events_hz(options));
    perf->tasks = target_tasks(host->target);
    perf->hits = breakpoint_hits_new(config, host, &perf->ring_sets[RINGS_HITS]);
    perf->ring_sets[RINGS_SIDEBAND] = (struct ring_set){.handle = on_sideband, .context = perf};
    perf->ring_sets[RINGS_SWITCHES] =
        (struct ring_set){.handle = on_logged_switch, .context = perf};
    perf->ring_sets[RINGS_SAMPLES] =
        (struct ring_set){.handle = on_sample, .walk = walk_sample, .context = perf};
    perf->ring_sets[RINGS_SWITCH_OUT] =
        (struct ring_set){.handle = on_switch_out, .walk = scheduler_walk, .context = perf};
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

/* A suspend takes CPUs off and on without a word. */
static void follow_cpus(struct collector *perf, bool was_suspended, uint64_t now_ns)
{
    if ((cpu_watch_update(&perf->cpus) || was_suspended) && attach_cpus_again(perf)) {
        lose_states(perf, now_ns);
        loss_send(perf->host->sink, now_ns, 1, LOST_AT_HOTPLUG);
    }
    if (perf->cpus.has_uncovered && now_ns - perf->uncovered_at_ns >= SECOND) {
        perf->uncovered_at_ns = now_ns;
        perf->needs_resync = true;
        loss_send(perf->host->sink, now_ns, 1, LOST_ON_NEW_CPU);
        source_note(perf->host, "a CPU has been added, and what runs on it is not recorded; start "
                                "the recording again to cover it");
    }
}

static uint64_t catch_up(struct collector *perf)
{
    uint64_t now_ns = clock_now_ns(perf->config->clock);
    bool was_suspended = follow_suspends(perf);
    breakpoint_hits_prepare(perf->hits, now_ns);
    readers_merge(perf->readers, perf->ring_sets, RING_ROLE_COUNT, now_ns);
    vec_each (ring, &perf->ring_sets[RINGS_SAMPLES].rings) {
        perf->were_samples_crowded |= ring->ring.was_crowded;
        ring->ring.was_crowded = false;
    }
    waits_send(perf->waits, now_ns);
    account_lost(perf, RINGS_SWITCHES, scheduler_lost_switches(perf), now_ns);
    follow_cpus(perf, was_suspended, now_ns);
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

static bool may_sleep(struct collector *perf, uint64_t now_ns)
{
    const struct scheduler *scheduler = &perf->scheduler;
    /* Buffers for new threads need all the locked memory that there is. */
    if (scope_is_whole_cpus(&perf->config->scope) ||
        perf->options->buffers.mode == BUFFERS_PER_THREAD)
        return false;
    if (scheduler->is_busy && !scheduler->clocks) {
        alarm_close_bells(&perf->alarm);
        return false;
    }
    return alarm_set(&perf->alarm, now_ns) && waits_are_settled(perf->waits) &&
           breakpoint_hits_are_at_rest(perf->hits) &&
           (!scheduler->clocks || clocks_are_settled(scheduler->clocks));
}

static bool has_runtimes(const struct tasks *tasks)
{
    map_each (entry, &tasks->processes)
        if (((const struct process *)entry->pointer)->code.runtimes.count)
            return true;
    return false;
}

static bool is_hectic(const struct collector *perf, uint64_t now_ns)
{
    return pace_was_fast(&perf->switches, 2 * PACE_PERIOD_NS, now_ns);
}

/* With eBPF, a busy target needs few drains unless something must be read from it in good time: a
 * new process's files, a runtime's memory, a timed call's stack, or a quota's counter. Without it,
 * short waits and the ends of short processes are seen only at drains. */
static bool is_steady(struct collector *perf, uint64_t now_ns)
{
    pace_update(&perf->activity,
                perf->decoder.switch_count + SWITCHES_PER_SAMPLE * perf->sample_count,
                MOST_CALM_SWITCHES, now_ns);
    return perf->scheduler.clocks && clocks_are_settled(perf->scheduler.clocks) &&
           pace_was_fast(&perf->activity, 2 * PACE_PERIOD_NS, now_ns) &&
           minus(now_ns, perf->changed_at_ns) >= SECOND &&
           !triggers_use_breakpoints(&perf->config->triggers) && !waits_watch_quota(perf->waits) &&
           !has_runtimes(perf->tasks);
}

static uint64_t perf_drain(struct source *source)
{
    struct collector *perf = (struct collector *)source;
    uint64_t now_ns = catch_up(perf);
    bool has_register = triggers_breakpoints(perf->host->triggers) < DEBUG_REGISTERS;
    pace_update(&perf->switches, perf->decoder.switch_count, MOST_SWITCHES_UNTIL_HECTIC, now_ns);
    waits_restrain(perf->waits, (struct waits_restraints){.leaves_register = write_watches_tick(
                                                              perf->decoder.watches, has_register),
                                                          .is_hectic = is_hectic(perf, now_ns)});
    waits_read(perf->waits,
               now_ns - (source->is_steady ? STEADY_READ_WAIT_NS : SHORTEST_READ_WAIT_NS));
    scheduler_tick(perf, now_ns);
    perf->idle_drains = may_sleep(perf, now_ns) ? perf->idle_drains + 1 : 0;
    source->is_idle = perf->idle_drains > (perf->config->triggers.count ? TRIGGER_LAG_DRAINS : 0);
    source->is_steady = is_steady(perf, now_ns);
    unread_stacks_send(&perf->unread_stacks, now_ns, false);
    breakpoint_hits_tick(perf->hits, now_ns);
    target_tick(perf->host->target, now_ns);
    if (perf->config->scope.kind == SCOPE_USER && now_ns - perf->swept_at_ns >= SWEEP_NS) {
        perf->swept_at_ns = now_ns;
        attach_new_processes(perf, now_ns);
    }
    return now_ns;
}

/* Some kernels add the ticks that a clock misses around a switch to the count of lost samples. So a
 * rise is believed only if a ring was full. Time with no samples is reported in any case. */
static void account_unannounced_samples(struct collector *perf, uint64_t now_ns)
{
    uint64_t count = event_set_lost(&perf->events[RINGS_SAMPLES]) + thread_buffers_lost(perf) +
                     event_set_lost(&perf->scheduler.sample_events);
    if (perf->were_samples_crowded)
        account_lost(perf, RINGS_SAMPLES, minus(count, perf->missed_ticks), now_ns);
    else
        perf->missed_ticks = minus(count, perf->lost_sent[RINGS_SAMPLES]);
    perf->were_samples_crowded = false;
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
    account_unannounced_samples(perf, now_ns);
    unread_stacks_send(&perf->unread_stacks, now_ns, true);
    now_ns = catch_up(perf);
    breakpoint_hits_flush(perf->hits, now_ns);
    return now_ns;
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
