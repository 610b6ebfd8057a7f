#include <limits.h>
#include <unistd.h>

#include "base/units.h"
#include "cli/record_scope.h"
#include "cli/saving.h"
#include "control/folder.h"
#include "recorder/recorder.h"

#define SMALLEST_MEMORY (64 * KIB)

/* The values of each trigger's option come after this, and then each source's options. */
struct settings {
    struct record_options options;
    const char *clock;
    struct scope_settings scope;
};

#define FIELD(member) offsetof(struct settings, options.member)
#define SCOPE(member) offsetof(struct settings, scope.member)

static const struct option_spec recording_options[] = {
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
    {0, "last", "TIME", OPTION_DURATION, FIELD(source.last_ns), "How much history to keep (30s)"},
    {0, "memory", "SIZE", OPTION_SIZE, FIELD(source.memory_bytes),
     "The most memory that the history may take (64M)"},
    {0, "spool", "DIR", OPTION_TEXT, FIELD(spool),
     "Keep the history on disk too, so that it survives kill -9 or a power cut"},
    {0, "stream", NULL, OPTION_FLAG, FIELD(source.is_streamed),
     "Keep everything, writing the file as it goes"},
    {'d', "duration", "TIME", OPTION_DURATION, FIELD(duration_ns),
     "Stop recording after this long"},
    {0, "name", "NAME", OPTION_TEXT, FIELD(name),
     "What mark, dump, status and stop call this recorder"},
    {0},
};

static const struct option_spec snapshot_options[] = {
    {0, "after", "TIME", OPTION_DELAY, FIELD(source.after_ns),
     "Go on recording for this long after a trigger"},
    {0, "snapshots", "N", OPTION_COUNT, FIELD(snapshots),
     "Stay for N snapshots, in numbered files"},
    {0, "keep-slowest", "N", OPTION_COUNT, FIELD(keep_slowest),
     "Stay, and keep the N worst snapshots so far"},
    {0, "then", "COMMAND", OPTION_TEXT, FIELD(then),
     "Run this after each file, whose path is in $REARVIEW_SNAPSHOT"},
    {0},
};

static const struct option_spec clock_options[] = {
    {0, "clock", "CLOCK", OPTION_TEXT, offsetof(struct settings, clock),
     "mono (the default), mono_raw or boot"},
    {0},
};

static const struct option_group groups[] = {
    {"Common options", "pid output on-stall on-slow keep-slowest last duration"},
    {"What else to record", "tid uid cgroup all-cpus cpu"},
    {"Triggers and snapshots", "on-* label enable-probes after snapshots then"},
    {"History", "memory spool stream name clock"},
    {"Samples", "frequency event period stack-size sampler branches regs"},
    {"Buffers", "per-core per-thread buffer-size total-size-limit threads"},
    {"Every call", "calls no-calls min-duration intel-pt pt-*"},
    {"GPUs", "vulkan i915* metrics-dir"},
    {0},
};

static size_t trigger_offset(size_t index)
{
    return sizeof(struct settings) + index * sizeof(struct option_texts);
}

static size_t source_offset(size_t index)
{
    size_t offset = trigger_offset(trigger_type_count);
    for (size_t i = 0; i < index; i++)
        offset += roundup(source_types[i]->options_size, sizeof(uint64_t));
    return offset;
}

static size_t gather_options(struct option_list *options)
{
    static const char *const values[] = {[SUBJECT_THREAD] = "LIMIT",
                                         [SUBJECT_FRAME] = "LIMIT",
                                         [SUBJECT_CALL] = "POINT=LIMIT",
                                         [SUBJECT_ENTRY] = "POINT"};
    option_list_add(options, recording_options, 0);
    for (size_t i = 0; i < trigger_type_count; i++) {
        const struct trigger_type *type = trigger_types[i];
        vec_push(options, (struct option_spec){0, type->option, values[type->subject], OPTION_TEXTS,
                                               trigger_offset(i), type->help});
    }
    option_list_add(options, snapshot_options, 0);
    for (size_t i = 0; i < source_type_count; i++)
        option_list_add(options, source_types[i]->options, source_offset(i));
    option_list_add(options, clock_options, 0);
    return source_offset(source_type_count);
}

static int choose_triggers(const char *settings, struct trigger_list *triggers, struct error *err)
{
    for (size_t i = 0; i < trigger_type_count; i++) {
        const struct option_texts *values = (const void *)(settings + trigger_offset(i));
        for (const char *const *value = values->items; *value; value++)
            if (trigger_list_add(triggers, trigger_types[i], *value, err) < 0)
                return -1;
    }
    return 0;
}

static void choose_sources(char *settings, struct source_config *config)
{
    for (size_t i = 0; i < source_type_count; i++) {
        struct chosen_source source = {source_types[i], settings + source_offset(i)};
        if (source.type->is_wanted && !source.type->is_wanted(source.options))
            continue;
        vec_push(&config->sources, source);
        config->keeps_only_moments |= source.type->keeps_only_moments;
    }
}

static int configure_sources(char *settings, const struct source_config *config, struct error *err)
{
    for (size_t i = 0; i < source_type_count; i++)
        if (source_types[i]->configure &&
            source_types[i]->configure(settings + source_offset(i), config, err) < 0)
            return -1;
    return 0;
}

/* Ends the error with the options that would do. Returns -1. */
static int ask_for_trigger(const char *need, bool with_length, struct error *err)
{
    const char *last = NULL, *separator = ": --";
    error_fill(err, true, "%s", need);
    for (size_t i = 0; i < trigger_type_count; i++) {
        if (with_length && trigger_types[i]->subject == SUBJECT_ENTRY)
            continue;
        if (last)
            error_fill(err, true, "%s%s%s", err->text, separator, last);
        separator = last ? ", --" : separator;
        last = trigger_types[i]->option;
    }
    return error_usage(err, "%s or --%s", err->text, last);
}

static int check_snapshots(const struct record_options *record, struct error *err)
{
    const struct trigger_list *triggers = &record->source.triggers;
    bool is_series = record->snapshots || record->keep_slowest, has_length = false;
    for (size_t i = 0; i < triggers->count; i++)
        has_length |= triggers->items[i].type->subject != SUBJECT_ENTRY;
    if ((is_series || record->source.after_ns) && !triggers->count)
        return ask_for_trigger("--after, --snapshots and --keep-slowest need a trigger", false,
                               err);
    if (record->keep_slowest && !has_length)
        return ask_for_trigger("--keep-slowest needs a trigger that has a length", true, err);
    if ((is_series || record->then) && output_is_in_place(record->output))
        return error_usage(err,
                           "--snapshots, --keep-slowest and --then need -o to name a regular file");
    return record->name ? control_check_name(record->name, err) : 0;
}

static int choose_history(struct record_options *record, struct error *err)
{
    struct source_config *config = &record->source;
    bool has_limits = config->last_ns || config->memory_bytes || record->spool;
    bool is_stdout = strcmp(record->output, "-") == 0;
    if (config->is_streamed && has_limits)
        return error_usage(
            err, "--stream keeps everything, so --last, --memory and --spool do not go with it");
    if (config->is_streamed && record->convert)
        return error_usage(
            err, "--stream writes only .rv files; convert one afterwards with rearview export");
    if (config->memory_bytes && config->memory_bytes < SMALLEST_MEMORY)
        return error_usage(err, "--memory must be at least 64K, not %s",
                           format_size(config->memory_bytes).text);
    if (is_stdout && isatty(STDOUT_FILENO))
        return error_usage(err, "a recording is binary; send -o - into a pipe or a file");
    config->is_streamed |= is_stdout && !has_limits && !config->keeps_only_moments;
    config->last_ns = config->last_ns ?: 30 * SECOND;
    config->memory_bytes = config->memory_bytes ?: 64 * MIB;
    return 0;
}

static int run(void *context, char **operands, struct error *err)
{
    struct settings *settings = context;
    struct record_options *record = &settings->options;
    struct source_config *config = &record->source;
    config->command = *operands ? operands : NULL;
    record->output = record->output ?: "rearview.rv";
    record->convert = saving_converter(record->output);
    record->describe = saving_describe;
    record->find_cause = saving_find_cause;
    choose_sources(context, config);
    struct scope_storage storage = {0};
    int result = -1;
    if (clock_parse(settings->clock ?: "mono", &config->clock, err) == 0 &&
        choose_history(record, err) == 0 &&
        scope_from_settings(&settings->scope, record, &storage, err) == 0 &&
        choose_triggers(context, &config->triggers, err) == 0 &&
        configure_sources(context, config, err) == 0 && check_snapshots(record, err) == 0)
        result = recorder_run(record, err);
    trigger_list_free(&config->triggers);
    vec_free(&config->sources);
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
    .gather_options = gather_options,
    .groups = groups,
    .max_operands = UINT_MAX,
    .operands_are_a_command = true,
    .run = run,
};
