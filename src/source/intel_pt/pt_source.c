/* Intel PT as a source. It sends no events while it records: the rings are handed over whole when a
 * snapshot is taken. */
#include <inttypes.h>
#include <linux/capability.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/file.h"
#include "base/say.h"
#include "base/units.h"
#include "source/intel_pt/live_code.h"
#include "source/intel_pt/tracer.h"
#include "target/permissions.h"

#define USUAL_BUFFER (4 * MIB)
#define USUAL_LIMIT (256 * MIB)

/* Buffers are sized for twice the threads that there are, and for no fewer than this. */
#define FEWEST_THREADS 8

static uint64_t expected_buffers(const struct pt_tracer *tracer, const struct pid_list *cpus)
{
    const struct scope *scope = &tracer->config->scope;
    return tracer_is_per_core(tracer)     ? cpus->count
           : scope->kind == SCOPE_THREADS ? scope->ids.count
                                          : MAX(2 * tracer->tasks->threads.count, FEWEST_THREADS);
}

/* The sampler needs the other half. */
static uint64_t lockable_bytes(void)
{
    bool is_unlimited = has_capability(CAP_IPC_LOCK) || memlock_limit() == UINT64_MAX ||
                        file_read_number("/proc/sys/kernel/perf_event_paranoid", 2) < 0;
    return is_unlimited ? UINT64_MAX : memlock_limit() / 2;
}

static uint64_t choose_size(const struct pt_tracer *tracer, const struct pid_list *cpus)
{
    uint64_t limit = tracer->options->buffers.limit_bytes ?: USUAL_LIMIT;
    uint64_t room = MIN(limit, lockable_bytes()), size = USUAL_BUFFER;
    while (size > PT_SMALLEST_BUFFER && size * expected_buffers(tracer, cpus) > room)
        size /= 2;
    return size;
}

/* The sampler opens next, and takes what locked memory it can get. These rings hold the room of the
 * threads to come until it has. */
static void reserve_room(struct pt_tracer *tracer, uint64_t buffer_count)
{
    struct perf_event_attr attr = perf_base_attr(&tracer->task_ring.access, tracer->config->clock);
    attr.disabled = true;
    uint64_t size = tracer->collector.setup.size_bytes, room = lockable_bytes();
    for (uint64_t i = tracer->collector.threads.count;
         room != UINT64_MAX && i < MIN(buffer_count, room / size); i++) {
        struct ring ring;
        int fd = perf_open(&attr, 0, -1);
        if (fd < 0)
            return;
        if (ring_map(&ring, fd, size) == 0)
            vec_push(&tracer->reserved, ring);
        close(fd);
    }
}

static void release_room(struct pt_tracer *tracer)
{
    vec_each (ring, &tracer->reserved)
        ring_unmap(ring);
    vec_free(&tracer->reserved);
}

static int check_packets(const struct pt_pmu *pmu, struct pt_packet_choice choice,
                         struct error *err)
{
    if (!pt_pmu_has_timing(pmu, choice.timing))
        return error_usage(err, "this CPU has no --pt-timing %s; valid values are: %s",
                           pt_timing_name(choice.timing), pt_pmu_timings(pmu).text);
    if (choice.has_psb_period && !pt_pmu_has_psb_period(pmu, choice.psb_period))
        return error_usage(err, "this CPU has no --pt-psb-period %" PRIu64 "; valid values are: %s",
                           choice.psb_period, pt_pmu_psb_periods(pmu).text);
    return 0;
}

static struct pt_setup choose_setup(struct pt_tracer *tracer, const struct pid_list *cpus)
{
    const struct pt_options *options = tracer->options;
    struct pt_packet_choice packets = options->packets;
    if (tracer_is_per_core(tracer) && packets.timing == PT_TIMING_OFF) {
        source_note(tracer->host, "per-core traces are split among threads by time, so they have "
                                  "timestamps in spite of --pt-timing off");
        packets.timing = PT_TIMING_MTC;
    }
    struct pt_setup setup = {.size_bytes =
                                 options->buffers.size_bytes ?: choose_size(tracer, cpus)};
    setup.config = pt_pmu_config(&tracer->collector.pmu, packets, setup.size_bytes);
    /* A compressed return refers to a call that may have been in another process's part of the
     * trace, which is not decoded. */
    if (tracer_is_per_core(tracer))
        setup.config |= PT_CONFIG_NORETCOMP;
    if (packets.has_psb_period && pt_psb_period_bytes(packets.psb_period) > setup.size_bytes / 2)
        source_note(
            tracer->host,
            "decoding starts at a sync point, and with one every %s a buffer of %s may have "
            "none; lower --pt-psb-period",
            format_size(pt_psb_period_bytes(packets.psb_period)).text,
            format_size(setup.size_bytes).text);
    if (tracer->task_ring.access.kernel && !options->is_user_only) {
        setup.traces_kernel = live_code_has_kernel();
        if (!setup.traces_kernel)
            source_note(tracer->host, "Intel PT leaves out the kernel, whose code cannot be read: "
                                      "that takes /proc/kcore, /proc/kallsyms and root");
    }
    return setup;
}

static int start(struct pt_tracer *tracer, struct error *err)
{
    const struct source_config *config = tracer->config;
    const struct buffer_options *buffers = &tracer->options->buffers;
    struct pt_collector *collector = &tracer->collector;
    if (pt_collector_open(collector, config->clock, tracer->source.fd, err) < 0)
        return error_set(err,
                         "%s; --calls records every call in software, and without either option "
                         "stacks are sampled",
                         err->text);
    if (check_packets(&collector->pmu, tracer->options->packets, err) < 0 ||
        follow_attach(tracer, err) < 0)
        return -1;
    const struct pid_list *cpus =
        config->scope.cpus.count ? &config->scope.cpus : &tracer->task_ring.access.cpus;
    struct pt_setup setup = choose_setup(tracer, cpus);
    pt_collector_share(collector, setup,
                       buffers->limit_bytes ?: (buffers->size_bytes ? 0 : USUAL_LIMIT),
                       PT_BUFFER_WORDS);
    tracer->kernel = setup.traces_kernel ? module_new_kernel() : NULL;
    tracer->began_ns = tracer->swept_ns = clock_now_ns(config->clock);
    bool is_per_core = tracer_is_per_core(tracer);
    if ((is_per_core ? pt_collector_add_cores(collector, cpus, config->scope.cgroup, err)
                     : follow_start_threads(tracer, err)) < 0)
        return -1;
    if (!is_per_core)
        reserve_room(tracer, expected_buffers(tracer, cpus));
    say("Intel PT keeps the last %s of each %s's branches, %s", format_size(setup.size_bytes).text,
        is_per_core ? "core" : "thread",
        setup.traces_kernel ? "the kernel's included" : "outside the kernel");
    return 0;
}

static void pt_close(struct source *source)
{
    struct pt_tracer *tracer = (struct pt_tracer *)source;
    release_room(tracer);
    pt_collector_close(&tracer->collector);
    pt_encoder_state_free(&tracer->encoder);
    follow_free(tracer);
    module_release(tracer->kernel);
    close(source->fd);
    free(tracer);
}

static struct source *pt_open(const struct source_config *config, const struct source_host *host,
                              struct error *err)
{
    struct pt_tracer *tracer = must_calloc(1, sizeof *tracer);
    tracer->source = (struct source){.type = &pt_source_type, .fd = epoll_create1(EPOLL_CLOEXEC)};
    tracer->options = source_options(config, &pt_source_type);
    tracer->config = config;
    tracer->host = host;
    if (start(tracer, err) == 0)
        return &tracer->source;
    pt_close(&tracer->source);
    return NULL;
}

static void send_loss(const struct pt_tracer *tracer, const char *reason, uint64_t total,
                      uint64_t *sent, uint64_t time_ns)
{
    loss_send(tracer->host->sink, time_ns, minus(total, *sent), reason);
    *sent = total;
}

static uint64_t pt_drain(struct source *source)
{
    struct pt_tracer *tracer = (struct pt_tracer *)source;
    uint64_t now_ns = pt_collector_drain(&tracer->collector), switches_lost = 0;
    release_room(tracer);
    follow_catch_up(tracer, now_ns);
    vec_each (core, &tracer->collector.cores)
        switches_lost += core->switches.lost_count;
    /* The sampler has sent its events up to the last drain, and sends the next ones after these. */
    uint64_t time_ns = MAX(tracer->drained_ns, tracer->host->info->began_ns);
    if (tracer->host->info->began_ns) {
        send_loss(tracer, "threads with no Intel PT trace for lack of a buffer",
                  tracer->untraced_count, &tracer->untraced_sent, time_ns);
        send_loss(tracer, "context switches lost, so some Intel PT belongs to no thread",
                  switches_lost, &tracer->switches_lost_sent, time_ns);
    }
    tracer->drained_ns = now_ns;
    return now_ns;
}

static uint64_t pt_flush(struct source *source, uint64_t deadline_ns)
{
    (void)deadline_ns;
    struct pt_tracer *tracer = (struct pt_tracer *)source;
    if (!tracer->is_frozen_kept)
        snapshot_hand_over(tracer);
    tracer->is_frozen_kept = tracer->frozen_ns;
    return pt_drain(source);
}

/* A slow call's trigger comes while the call still runs. Waiting for its end would leave the rings
 * with what came after it. */
static void pt_freeze(struct source *source, const struct event *trigger)
{
    struct pt_tracer *tracer = (struct pt_tracer *)source;
    tracer->trigger_tid = tracer->trigger_tid ?: trigger->tid;
    if (trigger->type != EVENT_TRIGGER || tracer->frozen_ns || tracer->config->after_ns)
        return;
    pt_collector_pause(&tracer->collector, trigger->tid);
    tracer->frozen_ns = clock_now_ns(tracer->config->clock);
}

static void pt_thaw(struct source *source)
{
    struct pt_tracer *tracer = (struct pt_tracer *)source;
    pt_collector_resume(&tracer->collector);
    tracer->frozen_ns = 0;
    tracer->trigger_tid = 0;
    tracer->is_frozen_kept = false;
}

const struct source_type pt_source_type = {
    PT_OPTION_FIELDS,    .open = pt_open, .drain = pt_drain, .flush = pt_flush,
    .freeze = pt_freeze, .thaw = pt_thaw, .close = pt_close,
};
