#include <limits.h>
#include <unistd.h>

#include "base/units.h"
#include "cli/commands.h"
#include "cli/record_calls.h"
#include "cli/record_pt.h"
#include "cli/record_scope.h"
#include "cli/saving.h"
#include "control/folder.h"
#include "recorder/recorder.h"
#include "source/vulkan/vulkan_source.h"

#define SMALLEST_MEMORY (64 * KIB)

struct settings {
    struct record_options options;
    const char *clock;
    struct option_texts on_call, on_slow, events;
    uint64_t on_busy_ns, on_frame_ns;
    struct scope_settings scope;
    struct pt_settings pt;
    struct call_settings calls;
};

#define FIELD(member) offsetof(struct settings, options.member)
#define PT(member) offsetof(struct settings, pt.member)
#define SCOPE(member) offsetof(struct settings, scope.member)

static const struct option_spec options[] = {
    {'p', "pid", "PID|NAME", OPTION_TEXTS, SCOPE(processes),
     "Attach to running processes and their children: 4120,nginx"},
    {'t', "tid", "TID", OPTION_TEXTS, SCOPE(threads), "Attach to these threads alone"},
    {'a', "all-cpus", NULL, OPTION_FLAG, SCOPE(all_cpus),
     "Record the whole system; a command then only says for how long"},
    {'C', "cpu", "CPUS", OPTION_TEXT, SCOPE(cpus), "Record all that runs on these CPUs: 0,4-7"},
    {0, "cgroup", "PATH", OPTION_TEXT, SCOPE(cgroup), "Record a cgroup and those below it"},
    {0, "uid", "USER", OPTION_TEXT, SCOPE(user), "Record every process of a user"},
    {'o', "output", "FILE", OPTION_TEXT, FIELD(output),
     "Where to write (rearview.rv); .pftrace is for Perfetto, - is stdout"},
    {0, "last", "TIME", OPTION_DURATION, FIELD(last_ns), "How much history to keep (30s)"},
    {0, "memory", "SIZE", OPTION_SIZE, FIELD(memory_bytes),
     "The most memory that the history may take (64M)"},
    {0, "stream", NULL, OPTION_FLAG, FIELD(stream), "Keep everything, writing the file as it goes"},
    {'d', "duration", "TIME", OPTION_DURATION, FIELD(duration_ns),
     "Stop recording after this long"},
    {0, "name", "NAME", OPTION_TEXT, FIELD(name),
     "What mark, dump, status and stop call this recorder"},
    {0, "on-slow", "FUNC=TIME", OPTION_TEXTS, offsetof(struct settings, on_slow),
     "Save when one call of FUNC, or a zone of that name, lasts that long"},
    {0, "on-call", "FUNC", OPTION_TEXTS, offsetof(struct settings, on_call),
     "Save when FUNC is called, with its argument registers"},
    {0, "on-busy", "TIME", OPTION_DURATION, offsetof(struct settings, on_busy_ns),
     "Save when a thread goes that long without sleeping"},
    {0, "on-frame", "TIME", OPTION_DURATION, offsetof(struct settings, on_frame_ns),
     "Save when a frame takes that long (--vulkan, or REARVIEW_FRAME_END)"},
    {0, "after", "TIME", OPTION_DELAY, FIELD(after_ns),
     "Go on recording for this long after a trigger"},
    {0, "snapshots", "N", OPTION_COUNT, FIELD(snapshots),
     "Stay for N snapshots, in numbered files"},
    {0, "keep-slowest", "N", OPTION_COUNT, FIELD(keep_slowest),
     "Stay, and keep the N worst snapshots so far"},
    {0, "then", "COMMAND", OPTION_TEXT, FIELD(then),
     "Run this after each file, whose path is in $REARVIEW_SNAPSHOT"},
    {0, "vulkan", NULL, OPTION_FLAG, FIELD(source.vulkan),
     "Time the command's GPU work and frames, with a Vulkan layer"},
    {0, "calls", "PATTERN", OPTION_MAYBE_TEXTS, offsetof(struct settings, calls.chosen),
     "Trace every call in the command, or in MODULE:FUNC globs: 'libz*:*'"},
    {0, "no-calls", "PATTERN", OPTION_TEXTS, offsetof(struct settings, calls.excluded),
     "Leave these functions untraced"},
    {0, "min-duration", "TIME", OPTION_DURATION, offsetof(struct settings, calls.min_duration_ns),
     "Drop shorter calls, so that the history of calls reaches further"},
    {'F', "frequency", "HZ", OPTION_COUNT, FIELD(source.sample_hz),
     "Stack samples for each second of CPU time (999)"},
    {'c', "period", "COUNT", OPTION_COUNT, FIELD(source.sample_period),
     "Sample at every COUNT events, in place of -F"},
    {'e', "event", "EVENTS", OPTION_TEXTS, offsetof(struct settings, events),
     "What to sample on, as perf names it: page-faults,'syscalls:*'"},
    {0, "regs", "LIST", OPTION_TEXT, FIELD(source.regs),
     "Keep these registers with each sample: di,si"},
    {0, "branches", "KIND", OPTION_TEXT, FIELD(source.branches),
     "Keep the CPU's last branches: any, call or stack"},
    {0, "stack-size", "SIZE", OPTION_TEXT, SCOPE(stack_size),
     "How much of a stack to unwind (32K; at most 64K); 0 uses frame pointers"},
    {0, "per-core", NULL, OPTION_FLAG, SCOPE(per_core),
     "A sample buffer for each CPU (the default)"},
    {0, "per-thread", NULL, OPTION_FLAG, SCOPE(per_thread),
     "A sample buffer for each thread (the default with -t)"},
    {0, "buffer-size", "SIZE", OPTION_TEXT, SCOPE(buffer_size),
     "Of each sample buffer: a power of two"},
    {0, "total-size-limit", "SIZE", OPTION_SIZE, FIELD(source.buffers.limit_bytes),
     "The most that the sample buffers may take together"},
    {0, "threads", "cpu|package|N", OPTION_TEXT, FIELD(source.reader_threads),
     "How many threads unwind samples (chosen from the number of CPUs)"},
    {0, "intel-pt", "MODE", OPTION_MAYBE_TEXTS, PT(modes),
     "Keep every recent call, from Intel PT: per-thread (the default) or per-core"},
    {0, "pt-buffer-size", "SIZE", OPTION_TEXT, PT(buffer_size),
     "Of each Intel PT buffer: a power of two (up to 4M)"},
    {0, "pt-size-limit", "SIZE", OPTION_SIZE, PT(limit_bytes),
     "The most that the Intel PT buffers may take together"},
    {0, "pt-timing", "KIND", OPTION_TEXT, PT(timing),
     "off, tsc, mtc or cyc, from coarse to fine (the CPU's finest)"},
    {0, "pt-psb-period", "N", OPTION_TEXT, PT(psb_period),
     "A sync point about every 2^(N+11) bytes (up to 3)"},
    {0, "pt-user-only", NULL, OPTION_FLAG, PT(is_user_only),
     "Do not trace the kernel, even where that is permitted"},
    {0, "sampler", "perf|ptrace", OPTION_TEXT, FIELD(source.sampler),
     "How to sample (perf; ptrace where perf is denied)"},
    {0, "i915", "METRIC_SET", OPTION_TEXT, FIELD(source.i915.metric_set),
     "Add an Intel GPU's counters, such as RenderBasic; it needs no target"},
    {0, "i915-period", "TIME", OPTION_DURATION, FIELD(source.i915.period_ns),
     "Between the GPU's reports (1ms); its nearest is taken"},
    {0, "i915-device", "N", OPTION_TEXT, FIELD(source.i915.card),
     "Take them from /dev/dri/cardN (the first Intel GPU)"},
    {0, "metrics-dir", "DIR", OPTION_TEXT, FIELD(source.i915.metrics_folder),
     "Where Intel's oa-*.xml files are"},
    {0, "clock", "CLOCK", OPTION_TEXT, offsetof(struct settings, clock),
     "mono (the default), mono_raw or boot"},
    {0},
};

static int add_trigger(struct trigger_list *triggers, struct trigger_spec spec, struct error *err)
{
    if (triggers->count == MAX_TRIGGERS)
        return error_usage(err, "there can be at most %d triggers", MAX_TRIGGERS);
    if (!*spec.name || spec.name[strlen(spec.name) - 1] == ':')
        return error_usage(err, "--on-%s needs a function's name, not '%s'",
                           trigger_kind_name(spec.kind), spec.name);
    triggers->items[triggers->count++] = spec;
    return 0;
}

/* The function's name is cut off in place. */
static int parse_slow(char *text, struct trigger_spec *spec, struct error *err)
{
    char *equals = strrchr(text, '=');
    *spec = (struct trigger_spec){.kind = TRIGGER_SLOW, .name = text};
    if (!equals || equals == text)
        return error_usage(
            err, "--on-slow takes a function and a duration, as in handle_request=20ms, not '%s'",
            text);
    if (parse_duration(equals + 1, &spec->threshold_ns, err) < 0)
        return error_usage(err, "--on-slow: %s", err->text);
    *equals = '\0';
    return 0;
}

/* `copies` gets the text that the triggers point into. */
static int gather_triggers(const struct settings *settings, struct source_config *config,
                           char **copies, struct error *err)
{
    struct trigger_list *triggers = &config->triggers;
    for (size_t i = 0; i < settings->on_slow.count; i++) {
        struct trigger_spec spec;
        copies[i] = must_strdup(settings->on_slow.items[i]);
        if (parse_slow(copies[i], &spec, err) < 0 || add_trigger(triggers, spec, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < settings->on_call.count; i++) {
        struct trigger_spec spec = {.kind = TRIGGER_CALL, .name = settings->on_call.items[i]};
        if (add_trigger(triggers, spec, err) < 0)
            return -1;
    }
    const struct trigger_spec nameless[] = {
        {.kind = TRIGGER_BUSY, .name = "busy", .threshold_ns = settings->on_busy_ns},
        {.kind = TRIGGER_FRAME, .name = "frame", .threshold_ns = settings->on_frame_ns},
    };
    for (size_t i = 0; i < COUNT_OF(nameless); i++)
        if (nameless[i].threshold_ns && add_trigger(triggers, nameless[i], err) < 0)
            return -1;
    return 0;
}

static int check_snapshots(const struct settings *settings, const struct record_options *record,
                           struct error *err)
{
    const struct source_config *source = &record->source;
    bool is_series = record->snapshots || record->keep_slowest;
    if (source->scope.kind == SCOPE_NONE &&
        (source->triggers.count || settings->events.count || source->hz_is_given ||
         source->sample_period || source->regs || source->branches || source->sampler))
        return error_usage(err, "triggers and samples need a target: -- COMMAND, -p or -a");
    if ((is_series || record->after_ns) && !record->source.triggers.count)
        return error_usage(err, "--after, --snapshots and --keep-slowest need a trigger: "
                                "--on-slow, --on-call, --on-busy or --on-frame");
    if (record->keep_slowest && !settings->on_slow.count && !settings->on_busy_ns &&
        !settings->on_frame_ns)
        return error_usage(
            err,
            "--keep-slowest needs a trigger that has a length: --on-slow, --on-busy or --on-frame");
    if ((is_series || record->then) && output_is_in_place(record->output))
        return error_usage(err,
                           "--snapshots, --keep-slowest and --then need -o to name a regular file");
    return record->name ? control_check_name(record->name, err) : 0;
}

static int check(const struct record_options *record, struct error *err)
{
    if (record->stream && (record->last_ns || record->memory_bytes))
        return error_usage(err,
                           "--stream keeps everything, so --last and --memory do not go with it");
    if (record->source.sample_period && record->source.hz_is_given)
        return error_usage(err, "give either -F or -c, not both");
    if (record->stream && record->convert)
        return error_usage(
            err, "--stream writes only .rv files; convert one afterwards with rearview export");
    if (record->memory_bytes && record->memory_bytes < SMALLEST_MEMORY)
        return error_usage(err, "--memory must be at least 64K, not %s",
                           format_size(record->memory_bytes).text);
    if (strcmp(record->output, "-") == 0 && isatty(STDOUT_FILENO))
        return error_usage(err, "a recording is binary; send -o - into a pipe or a file");
    if (i915_options_check(&record->source.i915, err) < 0)
        return -1;
    return vulkan_check_options(&record->source, record->command, err);
}

static int run(void *context, char **operands, struct error *err)
{
    const struct settings *settings = context;
    struct record_options record = settings->options;
    record.command = *operands ? operands : NULL;
    record.output = record.output ?: "rearview.rv";
    record.convert = saving_converter(record.output);
    record.describe = saving_describe;
    record.source.events = settings->events.items;
    record.source.hz_is_given = record.source.sample_hz;
    record.source.sample_hz = record.source.sample_hz ?: 999;
    if (clock_parse(settings->clock ?: "mono", &record.source.clock, err) < 0 ||
        check(&record, err) < 0)
        return -1;
    record.stream |= strcmp(record.output, "-") == 0 && !record.last_ns && !record.memory_bytes &&
                     !settings->pt.modes.count;
    record.last_ns = record.last_ns ?: 30 * SECOND;
    record.memory_bytes = record.memory_bytes ?: 64 * MIB;
    char *copies[MAX_REPEATS] = {0};
    struct scope_storage storage = {0};
    int result = -1;
    if (scope_from_settings(&settings->scope, &record, &storage, err) == 0 &&
        pt_from_settings(&settings->pt, &record, err) == 0 &&
        calls_from_settings(&settings->calls, &record, err) == 0 &&
        gather_triggers(settings, &record.source, copies, err) == 0 &&
        check_snapshots(settings, &record, err) == 0)
        result = recorder_run(&record, err);
    for (size_t i = 0; i < MAX_REPEATS; i++)
        free(copies[i]);
    scope_storage_free(&storage);
    return result;
}

const struct command record_command = {
    .name = "record",
    .operands = "[-- COMMAND...]",
    .summary = "Record a program; save on a trigger, on Ctrl-C or when it ends",
    .examples = "  rearview record -- ./server --port 8080\n"
                "  rearview record -p redis-server --on-slow processCommand=20ms\n"
                "  rearview record -p compositor --on-busy 50ms --keep-slowest 3\n"
                "  sudo rearview record -a -d 10s\n"
                "  rearview record --stream -o build.rv -- make\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .max_operands = UINT_MAX,
    .operands_are_a_command = true,
    .run = run,
};
