#include "source/sampler.h"

#include "base/units.h"
#include "source/perf/access.h"
#include "source/perf/rings/plan.h"
#include "target/permissions.h"

#define DEFAULT_HZ 999
#define SMALLEST_STACK 256
#define LARGEST_STACK (64 * KIB)
#define MAX_READERS 1024

extern const struct sampler_type perf_sampler, timer_sampler, proc_sampler, ptrace_sampler;
extern const struct source_type sampling_source_type;

/* The best first. */
static const struct sampler_type *const samplers[] = {&perf_sampler, &timer_sampler, &proc_sampler,
                                                      &ptrace_sampler};

/* A source's `prepare` is given neither, so `configure` leaves them here. */
static const struct sampler_options *configured_options;
static const struct source_config *configured;

#define FIELD(member) offsetof(struct sampler_options, member)

static const struct option_spec option_table[] = {
    {'F', "frequency", "HZ", OPTION_COUNT, FIELD(given_hz),
     "Stack samples for each second of CPU time (999)"},
    {'c', "period", "COUNT", OPTION_COUNT, FIELD(sample_period),
     "Sample at every COUNT events, in place of -F"},
    {'e', "event", "EVENTS", OPTION_TEXTS, FIELD(events),
     "What to sample on, as perf names it: page-faults,'syscalls:*'"},
    {0, "regs", "LIST", OPTION_TEXT, FIELD(regs), "Keep these registers with each sample: di,si"},
    {0, "branches", "KIND", OPTION_TEXT, FIELD(branches),
     "Keep the CPU's last branches: any, call or stack"},
    {0, "stack-size", "SIZE", OPTION_TEXT, FIELD(stack_size_text),
     "How much of a stack to unwind (32K; at most 64K); 0 uses frame pointers"},
    {0, "per-core", NULL, OPTION_FLAG, FIELD(per_core),
     "A sample buffer for each CPU (the default)"},
    {0, "per-thread", NULL, OPTION_FLAG, FIELD(per_thread),
     "A sample buffer for each thread (the default with -t)"},
    {0, "buffer-size", "SIZE", OPTION_TEXT, FIELD(buffer_size_text),
     "Of each sample buffer: a power of two"},
    {0, "total-size-limit", "SIZE", OPTION_SIZE, FIELD(buffers.limit_bytes),
     "The most that the sample buffers may take together"},
    {0, "threads", "cpu|package|N", OPTION_TEXT, FIELD(reader_threads),
     "How many threads unwind samples (chosen from the number of CPUs)"},
    {0, "sampler", "KIND", OPTION_TEXT, FIELD(sampler),
     "perf, timer, proc or ptrace (the best that is allowed and cannot disturb)"},
    {0},
};

static int choose_stack_size(const char *text, uint64_t *size, struct error *err)
{
    if (parse_size(text ?: "32K", size, err) < 0)
        return error_usage(err, "--stack-size: %s", err->text);
    if (*size && (*size < SMALLEST_STACK || *size > LARGEST_STACK))
        return error_usage(err,
                           "--stack-size must be 0, or from 256 bytes to 64K, which is the "
                           "kernel's limit, not '%s'",
                           text);
    return 0;
}

static int choose_buffers(struct sampler_options *options, const struct scope *scope,
                          struct error *err)
{
    struct buffer_options *buffers = &options->buffers;
    if (options->per_core && options->per_thread)
        return error_usage(err, "give either --per-core or --per-thread, not both");
    if (options->per_core && scope->kind == SCOPE_THREADS)
        return error_usage(
            err,
            "--per-core is for processes and wider scopes; with -t each thread has its own buffer");
    if (options->per_thread && scope_is_whole_cpus(scope))
        return error_usage(err,
                           "--per-thread does not go with -a, -C or --cgroup, which record by CPU");
    buffers->mode =
        options->per_thread || scope->kind == SCOPE_THREADS ? BUFFERS_PER_THREAD : BUFFERS_PER_CORE;
    return buffer_size_parse(SAMPLE_BUFFER_WORDS, options->buffer_size_text,
                             plan_smallest_buffer(options->stack_size),
                             "; it must hold several samples, each a little over --stack-size",
                             &buffers->size_bytes, err);
}

static int check_readers(const char *choice, struct error *err)
{
    uint64_t count;
    if (!choice || strcmp(choice, "cpu") == 0 || strcmp(choice, "package") == 0 ||
        (parse_count(choice, &count, err) == 0 && count >= 1 && count <= MAX_READERS))
        return 0;
    return error_usage(err, "--threads takes cpu, package or a number from 1 to %d, not '%s'",
                       MAX_READERS, choice);
}

/* After an event's name, a colon is followed only by the letters of modifiers. */
static bool names_tracepoint(const char *events)
{
    for (const char *at = events; (at = strchr(at, ':'));) {
        at++;
        if (strspn(at, "ukhGHpP") < strcspn(at, ","))
            return true;
    }
    return false;
}

/* A sampler knows only that it is denied. What would allow it depends on what is to be recorded. */
static bool is_denied(const struct sampler_type *sampler, struct sampler_options *options,
                      const struct source_config *config)
{
    if (!sampler->is_denied || !sampler->is_denied(&options->denial))
        return false;
    enum perf_use use = scope_is_whole_cpus(&config->scope) ? PERF_USE_CPUS : PERF_USE_OWN;
    vec_each (events, &options->events)
        use = names_tracepoint(*events) ? PERF_USE_TRACEPOINTS : use;
    error_fill(&options->denial, false, "no permission for perf_event_open: %s",
               diagnosis_text(diagnose_perf(perf_try(), use)).text);
    return true;
}

static int choose_named(struct sampler_options *options, const struct source_config *config,
                        struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(samplers); i++) {
        if (strcmp(options->sampler, samplers[i]->name) != 0)
            continue;
        options->chosen = samplers[i];
        if (is_denied(samplers[i], options, config))
            return error_set(err, "%s", options->denial.text);
        const char *obstacle = samplers[i]->obstacle ? samplers[i]->obstacle(config) : NULL;
        return obstacle ? error_set(err,
                                    "the %s sampler cannot record this target: %s; leave out "
                                    "--sampler",
                                    options->sampler, obstacle)
                        : 0;
    }
    error_fill(err, true, "--sampler is %s", samplers[0]->name);
    for (size_t i = 1; i < COUNT_OF(samplers); i++)
        error_fill(err, true, "%s%s%s", err->text, i + 1 < COUNT_OF(samplers) ? ", " : " or ",
                   samplers[i]->name);
    return error_usage(err, "%s, not '%s'", err->text, options->sampler);
}

static void choose_default(struct sampler_options *options, const struct source_config *config)
{
    for (size_t i = 0; !options->chosen && i < COUNT_OF(samplers); i++) {
        const struct sampler_type *sampler = samplers[i];
        if (sampler->is_only_by_name || is_denied(sampler, options, config))
            continue;
        const char *obstacle = sampler->obstacle ? sampler->obstacle(config) : NULL;
        options->obstacle = obstacle ?: options->obstacle;
        options->chosen = obstacle ? NULL : sampler;
    }
}

static int configure(void *context, const struct source_config *config, struct error *err)
{
    struct sampler_options *options = context;
    if (config->scope.kind == SCOPE_NONE &&
        (config->triggers.count || options->events.count || options->given_hz ||
         options->sample_period || options->regs || options->branches || options->sampler))
        return error_usage(err, "triggers and samples need a target: -- COMMAND, -p or -a");
    if (options->sample_period && options->given_hz)
        return error_usage(err, "give either -F or -c, not both");
    options->sample_hz = options->given_hz ?: DEFAULT_HZ;
    if (choose_stack_size(options->stack_size_text, &options->stack_size, err) < 0 ||
        check_readers(options->reader_threads, err) < 0 ||
        choose_buffers(options, &config->scope, err) < 0)
        return -1;
    configured_options = options;
    configured = config;
    if (options->sampler)
        return choose_named(options, config, err);
    if (config->scope.kind != SCOPE_NONE)
        choose_default(options, config);
    return 0;
}

static int prepare(struct launch_environment *environment, struct error *err)
{
    (void)err;
    if (configured_options->chosen->prepare)
        configured_options->chosen->prepare(configured_options, configured, environment);
    return 0;
}

static void note_limits(const struct sampler_options *options, const struct source_host *host)
{
    const char *name = options->chosen->name, *limits = options->chosen->limits;
    if (options->sampler)
        source_note(host, "sampling with %s: %s; --sampler %s has none of these limits", name,
                    limits, samplers[0]->name);
    else if (options->obstacle)
        source_note(host,
                    "sampling with %s: %s. No timer can be put in the target, since %s; and there "
                    "is %s",
                    name, limits, options->obstacle, options->denial.text);
    else
        source_note(host, "sampling with %s: %s. There is %s", name, limits, options->denial.text);
}

static struct source *open_sampler(const struct source_config *config,
                                   const struct source_host *host, struct error *err)
{
    const struct sampler_options *options = source_options(config, &sampling_source_type);
    host->info->stack_size = options->stack_size;
    host->info->sampler = must_strdup(options->chosen->name);
    struct source *source = options->chosen->open(options, config, host, err);
    /* Allowing perf would not help with another user's process. */
    if (!source && options->denial.text[0] && !target_is_out_of_reach(config->pid))
        error_fill(err, false, "%s; and there is %s", err->text, options->denial.text);
    else if (source && options->chosen->limits)
        note_limits(options, host);
    return source;
}

const struct source_type sampling_source_type = {
    .options = option_table,
    .options_size = sizeof(struct sampler_options),
    .configure = configure,
    .prepare = prepare,
    .opens_last = true,
    .open = open_sampler,
};
