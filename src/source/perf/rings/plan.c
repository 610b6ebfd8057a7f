#include "source/perf/rings/plan.h"

#include <elf.h>
#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <unistd.h>

#include "base/units.h"
#include "code/arch/x86_64_code.h"
#include "source/perf/rings/spare.h"

#define SAMPLE_OVERHEAD 512
#define FEWEST_SAMPLES 3
#define BY_PERIOD_HZ 10000
#define SMALLEST_SIDEBAND (32 * KIB)

/* How long the recorder can be kept off the CPU without loss: as wanted, and when it is worth a
 * note. */
#define WANTED_SLACK_NS (100 * MILLISECOND)
#define TIGHT_SLACK_NS (12 * MILLISECOND)

/* Some eighty hits, so that a breakpoint that proves hot is off again within half a millisecond. */
#define HITS_WAKE_SIZE (16 * KIB)

/* A launched command is taken to have this many threads, since each birth copies the events. */
#define USUAL_THREAD_COUNT 16
#define MOST_SIDEBAND_EVENTS 512

/* Watchpoints, breakpoints and bells take small rings later. Sample rings give way to leave them
 * this much locked memory, unless they would then be smaller than it. */
#define SPARE_SIZE MIB

#define LARGEST_RING (16 * MIB)
#define LARGEST_TOTAL (256 * MIB)

static bool shares_rings(const struct plan *plan)
{
    const struct sampled_event *sampled = plan->sampled->items;
    return !plan->access->kernel && plan->options->buffers.mode == BUFFERS_PER_CORE &&
           plan->sampled->count == 1 && attr_is_clock(&sampled->attr) &&
           MAX(plan->thread_count, USUAL_THREAD_COUNT) * plan->cpus->count > MOST_SIDEBAND_EVENTS;
}

static void add_sideband(struct perf_event_attr *attr)
{
    attr->mmap = attr->mmap2 = attr->comm = attr->comm_exec = true;
    attr->task = attr->context_switch = true;
}

static void set_attrs(const struct plan *plan)
{
    struct ring_set *ring_sets = plan->ring_sets;
    const struct perf_access *access = plan->access;
    const struct source_config *config = plan->config;
    struct perf_event_attr base = perf_base_attr(access, config->clock);
    base.inherit = !scope_is_whole_cpus(&config->scope);
    base.disabled = base.enable_on_exec = config->before_exec;

    ring_sets[RINGS_SIDEBAND].attr = base;
    add_sideband(shares_rings(plan) ? &plan->sampled->items[0].attr
                                    : &ring_sets[RINGS_SIDEBAND].attr);

    /* The sampled events are opened from their own attributes; the ring set's give the common
     * layout. */
    ring_sets[RINGS_SAMPLES].attr = plan->sampled->items[0].attr;
    ring_sets[RINGS_SAMPLES].attr.inherit = base.inherit;

    struct perf_event_attr *switch_out = &ring_sets[RINGS_SWITCH_OUT].attr;
    *switch_out = stack_sampling_attr(base, access, plan->options->stack_size);
    switch_out->inherit &= config->scope.kind != SCOPE_THREADS;
    switch_out->config = PERF_COUNT_SW_CONTEXT_SWITCHES;
    switch_out->sample_period = 1;

    /* An address means nothing in the next program, and would take up one of its four slots. */
    struct perf_event_attr *hits = &ring_sets[RINGS_HITS].attr;
    uint64_t stack_size = MAX(plan->options->stack_size, sizeof(uint64_t));
    *hits = stack_sampling_attr(base, access, stack_size);
    hits->inherit = true;
    ring_sets[RINGS_HITS].wake_size = HITS_WAKE_SIZE;
    /* A hardware trace is being overwritten, so the hit of an --on-call must wake us by itself. */
    if (config->keeps_only_moments && trigger_list_find(&config->triggers, SUBJECT_ENTRY) >= 0)
        ring_sets[RINGS_HITS].wake_size = MIN(HITS_WAKE_SIZE, stack_size);
    hits->type = PERF_TYPE_BREAKPOINT;
    hits->config = 0;
    hits->bp_type = HW_BREAKPOINT_X;
    hits->bp_len = BREAKPOINT_LENGTH;
    hits->sample_type &= ~(uint64_t)PERF_SAMPLE_CALLCHAIN;
    if (ARCH_NATIVE->elf_machine == EM_X86_64) /* For go_starts_over(). */
        hits->sample_regs_user |= 1 << X86_64_PERF_FLAGS;
    hits->sample_period = 1;
    hits->exclude_kernel = true;
    hits->disabled = hits->enable_on_exec = false;
    hits->remove_on_exec = access->removes_on_exec;
}

static uint64_t at_least(uint64_t size, uint64_t wanted)
{
    while (size < wanted)
        size *= 2;
    return size;
}

uint64_t plan_smallest_buffer(uint64_t stack_size)
{
    return at_least((uint64_t)getpagesize(), FEWEST_SAMPLES * (stack_size + SAMPLE_OVERHEAD));
}

static const struct pid_list *sampled_cpus(const struct plan *plan)
{
    return plan->config->scope.cpus.count ? &plan->config->scope.cpus : plan->cpus;
}

static uint64_t choose_size(const struct plan *plan)
{
    bool per_thread = plan->options->buffers.mode == BUFFERS_PER_THREAD;
    uint64_t count = per_thread ? 1 : sampled_cpus(plan)->count,
             smallest = plan_smallest_buffer(plan->options->stack_size);
    /* Events that come by period can come at any rate. */
    uint64_t hz = plan->options->sample_hz;
    vec_each (event, plan->sampled)
        hz = MAX(hz, event->attr.freq ? event->attr.sample_freq : BY_PERIOD_HZ);
    uint64_t slack_ns = per_thread ? TIGHT_SLACK_NS : WANTED_SLACK_NS;
    uint64_t size =
        at_least(per_thread ? 256 * KIB : MIB,
                 (plan->options->stack_size + SAMPLE_OVERHEAD) * hz * slack_ns / SECOND);
    while (size > smallest &&
           (size > LARGEST_RING ||
            size * count > (plan->options->buffers.limit_bytes ?: LARGEST_TOTAL)))
        size /= 2;
    return size;
}

static bool has_spare(void)
{
    struct ring spare = {0};
    bool is_held = spare_hold(&spare, SPARE_SIZE);
    ring_unmap(&spare);
    return is_held;
}

static void close_rings(const struct plan *plan)
{
    int cause = errno;
    for (unsigned role = 0; role < RING_ROLE_COUNT; role++)
        ring_set_close(&plan->ring_sets[role]);
    errno = cause;
}

/* `scale` is the size that the rings which the user does not choose are fitted to. */
static int open_rings(const struct plan *plan, uint64_t scale)
{
    const struct source_config *config = plan->config;
    const struct perf_access *access = plan->access;
    uint64_t smallest = plan_smallest_buffer(plan->options->stack_size);
    uint64_t sideband_size = MIN(access->kernel ? MIB : 256 * KIB, scale / 2);
    const uint64_t sizes[RING_ROLE_COUNT] = {
        [RINGS_SIDEBAND] = shares_rings(plan) ? 0 : MAX(sideband_size, SMALLEST_SIDEBAND),
        [RINGS_SAMPLES] = plan->options->buffers.mode == BUFFERS_PER_CORE
                              ? plan->options->buffers.size_bytes ?: scale
                              : 0,
        [RINGS_HITS] =
            triggers_use_breakpoints(&config->triggers) ? MAX(MIN(MIB, scale / 2), smallest) : 0,
        [RINGS_SWITCH_OUT] = access->kernel ? MAX(MIN(4 * MIB, scale), smallest) : 0,
    };
    for (unsigned role = 0; role < RING_ROLE_COUNT; role++) {
        /* Mappings and states change on CPUs that are not sampled too. */
        bool is_sampled = role == RINGS_SAMPLES || role == RINGS_SWITCH_OUT;
        if (sizes[role] && ring_set_open(&plan->ring_sets[role], access,
                                         is_sampled ? sampled_cpus(plan) : plan->cpus,
                                         MAX(sizes[role], (uint64_t)getpagesize())) < 0) {
            close_rings(plan);
            return -1;
        }
    }
    return 0;
}

int plan_explain_memlock(uint64_t size_bytes, struct error *err)
{
    return error_set(
        err,
        "the limit on locked memory (memlock, %s) leaves no room for a sample buffer of %s; raise "
        "it (ulimit -l), stop your other profilers, or lower --stack-size and --buffer-size",
        format_size(memlock_limit()).text, format_size(size_bytes).text);
}

int plan_rings(const struct plan *plan, struct error *err)
{
    const struct source_config *config = plan->config;
    vec_each (cpu, &config->scope.cpus)
        if (!pid_list_has(&plan->access->cpus, *cpu))
            return error_set(err, "there is no CPU %d online; the last is %d", *cpu,
                             *vec_last(&plan->access->cpus));
    set_attrs(plan);

    bool per_core = plan->options->buffers.mode == BUFFERS_PER_CORE;
    struct buffer_budget *budget = plan->budget;
    *budget = (struct buffer_budget){.words = SAMPLE_BUFFER_WORDS,
                                     .limit_bytes = plan->options->buffers.limit_bytes,
                                     .size_bytes =
                                         plan->options->buffers.size_bytes ?: choose_size(plan)};
    if (per_core && buffer_budget_take_cores(budget, sampled_cpus(plan)->count, err) < 0)
        return -1;

    bool may_shrink = per_core && !plan->options->buffers.size_bytes;
    uint64_t wanted = may_shrink ? budget->size_bytes : 4 * MIB, scale = wanted;
    for (; open_rings(plan, scale) < 0; scale /= 2) {
        if (errno != EPERM && errno != ENOMEM)
            return perf_explain_attach(config->pid, err);
        if (scale <= plan_smallest_buffer(plan->options->stack_size))
            return plan_explain_memlock(plan->options->buffers.size_bytes ?: scale, err);
    }
    if (!may_shrink)
        return 0;
    if (scale > SPARE_SIZE && scale > plan_smallest_buffer(plan->options->stack_size) &&
        !has_spare()) {
        close_rings(plan);
        if (open_rings(plan, scale /= 2) < 0)
            return plan_explain_memlock(scale, err);
    }
    budget->size_bytes = scale;
    if (scale < wanted &&
        scale / (plan->options->stack_size + SAMPLE_OVERHEAD) * SECOND / plan->options->sample_hz <
            TIGHT_SLACK_NS)
        source_note(plan->host,
                    "the limit on locked memory (memlock, %s) shrank the sample buffers to %s for "
                    "each CPU, so samples "
                    "may be lost; raise it (ulimit -l) or lower --stack-size",
                    format_size(memlock_limit()).text, format_size(scale).text);
    return 0;
}
