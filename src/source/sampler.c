#include "source/sampler.h"

#include "base/units.h"
#include "source/perf/rings/plan.h"

#define DEFAULT_HZ 999
#define SMALLEST_STACK 256
#define LARGEST_STACK (64 * KIB)
#define MAX_READERS 1024

extern const struct sampler_type perf_sampler, ptrace_sampler;
extern const struct source_type sampling_source_type;

/* The best first. */
static const struct sampler_type *const samplers[] = {&perf_sampler, &ptrace_sampler};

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
    {0, "sampler", "perf|ptrace", OPTION_TEXT, FIELD(sampler),
     "How to sample (perf; ptrace where perf is denied)"},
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
        check_readers(options->reader_threads, err) < 0)
        return -1;
    return choose_buffers(options, &config->scope, err);
}

static struct source *open_sampler(const struct source_config *config,
                                   const struct source_host *host, struct error *err)
{
    const struct sampler_options *options = source_options(config, &sampling_source_type);
    struct error denial = {0};
    host->info->stack_size = options->stack_size;
    for (size_t i = 0; i < COUNT_OF(samplers); i++) {
        const struct sampler_type *sampler = samplers[i];
        if (options->sampler ? strcmp(options->sampler, sampler->name) != 0
                             : sampler->is_denied && sampler->is_denied(&denial))
            continue;
        struct source *source = sampler->open(options, config, host, err);
        if (!source && denial.text[0])
            error_fill(err, false, "%s; and there is %s", err->text, denial.text);
        else if (source && sampler->limits && denial.text[0])
            source_note(host, "sampling with %s: %s. There is %s", sampler->name, sampler->limits,
                        denial.text);
        else if (source && sampler->limits)
            source_note(host, "sampling with %s: %s; --sampler %s has none of these limits",
                        sampler->name, sampler->limits, samplers[0]->name);
        return source;
    }
    error_fill(err, true, "--sampler is %s", samplers[0]->name);
    for (size_t i = 1; i < COUNT_OF(samplers); i++)
        error_fill(err, true, "%s or %s", err->text, samplers[i]->name);
    error_fill(err, true, "%s, not '%s'", err->text, options->sampler);
    return NULL;
}

const struct source_type sampling_source_type = {
    .options = option_table,
    .options_size = sizeof(struct sampler_options),
    .configure = configure,
    .opens_last = true,
    .open = open_sampler,
};
