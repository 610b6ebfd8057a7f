#include "source/perf/events/sampled_events.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "source/perf/events/event_probe.h"
#include "source/perf/events/pmu.h"
#include "source/perf/events/register_names.h"

/* A record's size is 16 bits, and the kernel shortens the copy to make it fit. */
#define LARGEST_STACK_COPY 65528

/* The kernel's timer goes no faster, though its samples would still claim the shorter period. */
#define SHORTEST_CLOCK_PERIOD_NS 10000

struct planner {
    struct event_chooser chooser;
    uint64_t shown_regs, branch_kinds;
};

struct perf_event_attr stack_sampling_attr(struct perf_event_attr attr,
                                           const struct perf_access *access, uint64_t stack_size)
{
    /* Beside a copy of the stack, the chain of frame pointers leads on to a goroutine's own. */
    attr.sample_type |= PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_CPU | PERF_SAMPLE_CALLCHAIN;
    attr.exclude_callchain_kernel = !access->kernel;
    if (stack_size) {
        attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
        attr.sample_regs_user = ARCH_NATIVE->perf_regs;
        attr.sample_stack_user = (uint32_t)MIN((stack_size + 7) / 8 * 8, LARGEST_STACK_COPY);
    }
    return attr;
}

static bool is_cycles(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_HARDWARE &&
           (attr->config & PERF_HW_EVENT_MASK) == PERF_COUNT_HW_CPU_CYCLES;
}

static int parse_branch_kinds(const char *text, uint64_t *kinds, struct error *err)
{
    static const struct {
        const char *name;
        uint64_t kinds;
    } table[] = {
        {"any", PERF_SAMPLE_BRANCH_ANY},
        {"call", PERF_SAMPLE_BRANCH_ANY_CALL},
        {"stack", PERF_SAMPLE_BRANCH_CALL_STACK | PERF_SAMPLE_BRANCH_USER |
                      PERF_SAMPLE_BRANCH_NO_FLAGS | PERF_SAMPLE_BRANCH_NO_CYCLES |
                      PERF_SAMPLE_BRANCH_HW_INDEX},
    };
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        if (strcmp(text, table[i].name) == 0) {
            *kinds = table[i].kinds;
            return 0;
        }
    }
    return error_usage(err, "--branches takes any, call or stack, not '%s'", text);
}

static long highest_rate_hz(void)
{
    return file_read_number("/proc/sys/kernel/perf_event_max_sample_rate", 100000);
}

/* The kernel lowers its limit by itself, and enforces it for each tick, so that it throttles an
 * event well below the limit too. */
uint64_t sampled_events_hz(const struct sampler_options *options)
{
    return options->given_hz ?: MIN(options->sample_hz, (uint64_t)MAX(highest_rate_hz() / 2, 1));
}

static int set_rate(struct sampled_event *event, const struct sampler_options *options,
                    struct error *err)
{
    struct perf_event_attr *attr = &event->attr;
    if (!attr->sample_period) {
        attr->freq = !options->sample_period && (options->given_hz || !event->tracepoint);
        attr->sample_period = attr->freq ? sampled_events_hz(options) : options->sample_period ?: 1;
    }
    uint64_t rate = attr->sample_period;
    long highest_hz = highest_rate_hz();
    if (attr->freq && rate > (uint64_t)highest_hz)
        return error_set(err,
                         "cannot sample at %" PRIu64
                         " Hz: kernel.perf_event_max_sample_rate is %ld; "
                         "lower -F, or raise that with sysctl",
                         rate, highest_hz);
    if (!attr->freq && attr_is_clock(attr) && rate < SHORTEST_CLOCK_PERIOD_NS)
        return error_usage(err,
                           "the period of %s is in nanoseconds, and %" PRIu64
                           " is below the kernel's least, %d; give it its own, as in "
                           "cpu-clock/freq=999/",
                           event->name, rate, SHORTEST_CLOCK_PERIOD_NS);
    if (rate > INT64_MAX)
        return error_usage(err, "the period %" PRIu64 " is too large; keep it below 2^63", rate);
    /* Asked for its period, a software event ignores a fixed one and samples every occurrence. */
    if (attr->freq || rate == 1 || attr_is_hardware(attr))
        attr->sample_type |= PERF_SAMPLE_PERIOD;
    return 0;
}

static void set_contents(const struct planner *planner, struct event_choice *choice)
{
    struct sampled_event *event = &choice->event;
    struct perf_event_attr *attr = &event->attr;
    const struct perf_access *access = planner->chooser.access;
    uint64_t stack_size = choice->stack_size;
    if (planner->branch_kinds && attr_is_hardware(attr)) {
        attr->sample_type |= PERF_SAMPLE_BRANCH_STACK;
        attr->branch_sample_type = planner->branch_kinds;
        if (planner->branch_kinds & PERF_SAMPLE_BRANCH_CALL_STACK)
            stack_size = 0;
    }
    *attr = stack_sampling_attr(*attr, access, stack_size);
    attr->sample_max_stack = choice->is_leaf_only;
    attr->sample_type |= (access->samples_cgroup ? PERF_SAMPLE_CGROUP : 0) |
                         (event->tracepoint ? PERF_SAMPLE_RAW : 0) |
                         (planner->shown_regs ? PERF_SAMPLE_REGS_USER : 0);
    attr->sample_regs_user |= planner->shown_regs;
    event->shown_regs = planner->shown_regs;
    event->reg_names = planner->chooser.owner->reg_names;
}

/* Without the kernel these would open, and never give a sample. */
static int check_visible(const struct event_choice *choice, const struct perf_access *access,
                         struct error *err)
{
    const struct perf_event_attr *attr = &choice->event.attr;
    bool is_in_kernel =
        attr->type == PERF_TYPE_SOFTWARE && (attr->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
                                             attr->config == PERF_COUNT_SW_CPU_MIGRATIONS ||
                                             attr->config == PERF_COUNT_SW_CGROUP_SWITCHES);
    is_in_kernel |= choice->event.tracepoint &&
                    strncmp(tracepoint_name(choice->event.tracepoint), "syscalls:", 9) != 0;
    if (is_in_kernel && !access->kernel && !event_has_modifier(choice, "u"))
        return error_set(err,
                         "no permission to sample on %s, which happens in the kernel; run as root "
                         "(sudo), or allow it with: sudo sysctl kernel.perf_event_paranoid=1",
                         choice->event.name);
    return 0;
}

static void bind_group(struct event_choices *group, const struct source_config *config)
{
    struct event_choice *leader = group->items;
    bool only_leader_samples = event_has_modifier(leader, "S");
    /* If one event logs its count with the branches, the samples of all carry the log. */
    bool logs_counts = group->count <= leader->branch_counter_count;
    vec_each (choice, group)
        logs_counts &= choice->event.attr.branch_sample_type &&
                       !(choice->event.attr.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK);

    const struct pid_list *cpus = NULL;
    vec_each (choice, group)
        cpus = choice->event.cpus.count ? &choice->event.cpus : cpus;
    vec_each (choice, group) {
        struct perf_event_attr *attr = &choice->event.attr;
        if (cpus && !choice->event.cpus.count)
            vec_each (cpu, cpus)
                vec_push(&choice->event.cpus, *cpu);
        attr->branch_sample_type |= logs_counts ? PERF_BRANCH_COUNTERS : 0;
        if (only_leader_samples)
            vec_push(&leader->event.counted, must_strdup(choice->event.name));
        if (choice == leader)
            continue;
        attr->pinned = attr->exclusive = false;
        if (only_leader_samples)
            attr->sample_period = attr->freq = 0;
    }
    if (only_leader_samples) {
        leader->event.attr.sample_type |= PERF_SAMPLE_READ;
        leader->event.attr.read_format |= PERF_FORMAT_GROUP;
        leader->event.counts_by_cpu = scope_is_whole_cpus(&config->scope);
    }
}

static void free_event(struct sampled_event *event)
{
    free(event->name);
    vec_free_objects(&event->counted);
    vec_free(&event->cpus);
}

static const struct sampled_event *namesake(const struct sampled_events *events,
                                            const struct sampled_event *event)
{
    vec_each (other, events)
        if (other->attr.sample_period && event->attr.sample_period &&
            strcmp(other->name, event->name) == 0 &&
            (!event->cpus.count || sampled_event_runs_on(other, *event->cpus.items)))
            return other;
    return NULL;
}

/* Takes the group's events, even on failure. */
static int add_group(struct planner *planner, struct event_choices *group, struct error *err)
{
    const struct source_config *config = planner->chooser.config;
    struct sampled_events *events = planner->chooser.owner;
    int result = 0;
    vec_each (choice, group) {
        set_contents(planner, choice);
        result = result ?: set_rate(&choice->event, planner->chooser.options, err);
    }
    bind_group(group, config);
    /* Patterns may overlap. */
    const struct sampled_event *twin = namesake(events, &group->items->event);
    if (result == 0 && group->count == 1 && twin && twin->tracepoint &&
        memcmp(&twin->attr, &group->items->event.attr, sizeof twin->attr) == 0) {
        free_event(&group->items->event);
        return 0;
    }
    vec_each (choice, group)
        if (result == 0 && choice->event.attr.sample_period)
            result = check_visible(choice, planner->chooser.access, err);
    bool inherits = config->scope.kind == SCOPE_PROCESSES || config->scope.kind == SCOPE_USER;
    uint64_t code = group->items->event.attr.config;
    result = result ?: event_probe_group(group, inherits, events, err);
    if (result == 0 && group->items->event.attr.config != code &&
        planner->chooser.options->buffers.mode == BUFFERS_PER_THREAD)
        result =
            error_set(err,
                      "cannot sample on %s: before Linux 6.6, it does not follow a thread from "
                      "one kind of core to another; use -p without --per-thread, or -e cpu-clock",
                      group->items->event.name);

    size_t first = events->count;
    vec_each (choice, group) {
        if (result == 0 && namesake(events, &choice->event))
            result = error_usage(err,
                                 "two events are called %s, so their samples would be mixed; "
                                 "drop one, or rename it with the term /name=other/",
                                 choice->event.name);
        choice->event.leader += first;
        vec_push(events, choice->event);
    }
    return result;
}

/* An item of -e: the events in one pair of braces, or all that one name matches. */
static int add_item(struct planner *planner, const struct event_spec *specs, size_t count,
                    bool *has_generic, struct error *err)
{
    struct event_choices choices = {0};
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++)
        result = event_choose(&planner->chooser, &specs[i], &choices, err);
    size_t step = specs->is_in_braces ? choices.count : 1;
    for (size_t at = 0; at < choices.count; at += step) {
        struct event_choices group = {.items = choices.items + at, .count = step};
        vec_each (choice, &group) {
            *has_generic |= attr_is_generic(&choice->event.attr);
            if (result < 0)
                free_event(&choice->event);
        }
        result = result ?: add_group(planner, &group, err);
    }
    vec_free(&choices);
    return result;
}

static int add_specs(struct planner *planner, const struct event_specs *specs, struct error *err)
{
    struct name_list *cores = &planner->chooser.cores;
    pmu_list_cores(cores);
    int result = 0;
    for (size_t first = 0, end; first < specs->count && result == 0; first = end) {
        for (end = first + 1; end < specs->count && specs->items[end].joins_group;)
            end++;
        /* Each kind of core counts a generic event for itself. */
        bool has_generic = false;
        size_t core = 0;
        do {
            planner->chooser.core_pmu = cores->count ? cores->items[core] : NULL;
            result = add_item(planner, &specs->items[first], end - first, &has_generic, err);
        } while (result == 0 && has_generic && ++core < cores->count);
    }
    return result;
}

/* One that sees both user and kernel beats one that does not, and then a clock beats cycles. */
static unsigned fitness_for_time(const struct perf_event_attr *attr)
{
    if (!attr->sample_period || attr->exclude_host || !(attr_is_clock(attr) || is_cycles(attr)))
        return 0;
    return 1 + attr_is_clock(attr) + 2u * !attr->exclude_kernel + 4u * !attr->exclude_user;
}

static void choose_time(struct sampled_events *events)
{
    const struct sampled_event *best = events->items;
    vec_each (event, events)
        if (fitness_for_time(&event->attr) > fitness_for_time(&best->attr))
            best = event;
    vec_each (event, events) {
        const struct perf_event_attr *attr = &event->attr;
        if (!fitness_for_time(attr) || strcmp(event->name, best->name) != 0)
            continue;
        event->time = attr_is_clock(attr) ? SAMPLE_TIME_IS_WEIGHT : SAMPLE_TIME_OF_CYCLES;
    }
}

static int parse_options(struct planner *planner, struct event_specs *specs, struct error *err)
{
    const struct sampler_options *options = planner->chooser.options;
    if (options->branches && parse_branch_kinds(options->branches, &planner->branch_kinds, err) < 0)
        return -1;
    if (options->regs) {
        char **names = planner->chooser.owner->reg_names =
            must_calloc(PERF_REG_BITS, sizeof *names);
        if (register_names_parse(ARCH_NATIVE, options->regs, &planner->shown_regs, names, err) < 0)
            return -1;
    }
    for (const char *const *text = options->events.items; *text; text++)
        if (event_specs_parse(specs, *text, err) < 0)
            return -1;
    if (specs->count)
        return 0;
    return event_specs_parse(specs, options->branches ? "cycles" : "cpu-clock", err);
}

int sampled_events_plan(struct sampled_events *events, const struct perf_access *access,
                        const struct sampler_options *options, const struct source_config *config,
                        struct error *err)
{
    struct planner planner = {.chooser = {.access = access,
                                          .options = options,
                                          .config = config,
                                          .owner = events,
                                          .tracefs_fd = -1}};
    struct event_specs specs = {0};
    int result = parse_options(&planner, &specs, err) ?: add_specs(&planner, &specs, err);
    event_specs_free(&specs);
    file_close(&planner.chooser.tracefs_fd);
    vec_free_objects(&planner.chooser.cores);
    if (result < 0)
        return -1;

    bool has_branches = false;
    vec_each (event, events)
        has_branches |= event->attr.branch_sample_type && event->attr.sample_period;
    if (options->branches && !has_branches)
        return error_usage(err, "--branches needs a hardware event to sample on; add -e cycles");
    choose_time(events);
    return 0;
}

void sampled_events_free(struct sampled_events *events)
{
    vec_each (event, events)
        free_event(event);
    vec_each (tracepoint, &events->tracepoints)
        tracepoint_free(*tracepoint);
    vec_each (fd, &events->probe_fds)
        close(*fd);
    for (unsigned bit = 0; events->reg_names && bit < PERF_REG_BITS; bit++)
        free(events->reg_names[bit]);
    free(events->reg_names);
    vec_free(&events->tracepoints);
    vec_free(&events->probe_fds);
    vec_free(events);
    events->reg_names = NULL;
}
