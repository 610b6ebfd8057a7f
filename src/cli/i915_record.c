#include <unistd.h>

#include "cli/commands.h"
#include "event/clock.h"
#include "i915_tools/fifo.h"
#include "i915_tools/recorder.h"
#include "source/i915/equations.h"

#define DEFAULT_RING (8 * MIB)
#define SMALLEST_RING (8 * KIB)
#define LARGEST_RING (16 * GIB)
#define SHORTEST_POLL_NS (100 * MICROSECOND)
#define LONGEST_POLL_NS (10 * SECOND)
#define SHORTEST_CORRELATION_NS (100 * MICROSECOND)

/* Well within half of the fastest wrap of the ticks, which is 112 s. */
#define LONGEST_CORRELATION_NS (30 * SECOND)

/* As in IGT, a later value of an option replaces an earlier one. */
struct settings {
    struct option_texts device, correlation, period, metric, size, fifo, output, clock, poll;
    const char *metrics_folder;
    bool lists_counters;
};

#define LAST_OF(member) OPTION_TEXTS, offsetof(struct settings, member)

static const struct option_spec options[] = {
    {'m', "metric", "SET|list", LAST_OF(metric), "The metric set to record, in any letter case"},
    {'C', "counters", NULL, OPTION_FLAG, offsetof(struct settings, lists_counters),
     "List the counters of that set, or of all"},
    {'p', "perf-period", "SECS", LAST_OF(period),
     "Between reports (0.001); the GPU's nearest is taken"},
    {'o', "output", "FILE", LAST_OF(output), "Where to write (i915_perf.record); - is stdout"},
    {'s', "size", "KIB", LAST_OF(size), "Keep this much in a circular buffer, for i915 control"},
    {'f', "command-fifo", "PATH", LAST_OF(fifo),
     "Take commands here (" FIFO_DEFAULT_PATH "); implies -s 8192"},
    {'d', "device", "N|list", LAST_OF(device), "Record /dev/dri/cardN (the first Intel GPU)"},
    {'c', "correlation-period", "SECS", LAST_OF(correlation), "Between readings of the clocks (1)"},
    {'k', "cpu-clock", "CLOCK", LAST_OF(clock), "mono (the default), mono_raw or boot"},
    {'P', "poll-period", "US", LAST_OF(poll),
     "How often the kernel looks for reports (5000; at least 100)"},
    {0, "metrics-dir", "DIR", OPTION_TEXT, offsetof(struct settings, metrics_folder),
     "Where Intel's oa-*.xml files are"},
    {0},
};

static const char *last_of(const struct option_texts *texts)
{
    return texts->count ? texts->items[texts->count - 1] : NULL;
}

/* A bare number is in IGT's unit for that option, and one with a unit is read as everywhere else.
 */
static int parse_amount(const struct option_texts *texts, char letter, uint64_t unit,
                        int (*parse)(const char *, uint64_t *, struct error *), uint64_t *amount,
                        struct error *err)
{
    const char *text = last_of(texts);
    char *end;
    if (!text)
        return 0;
    double number = strtod(text, &end) * (double)unit;
    if (*end)
        return parse(text, amount, err) < 0 ? error_usage(err, "-%c: %s", letter, err->text) : 0;
    if (!(number >= 0 && number < 1e18))
        return error_usage(err, "-%c %s is out of range", letter, text);
    *amount = (uint64_t)(number + 0.5);
    return 0;
}

static int gather(const struct settings *settings, struct oa_recorder_options *record,
                  struct error *err)
{
    bool has_ring = settings->size.count || settings->fifo.count;
    *record = (struct oa_recorder_options){
        .period_ns = OA_DEFAULT_PERIOD_NS,
        .poll_ns = OA_DEFAULT_POLL_NS,
        .correlation_ns = SECOND,
        .ring_bytes = DEFAULT_RING,
        .fifo = last_of(&settings->fifo) ?: FIFO_DEFAULT_PATH,
        .output = last_of(&settings->output)
                      ?: has_ring ? NULL
                                  : "i915_perf.record",
    };
    if (parse_amount(&settings->period, 'p', SECOND, parse_duration, &record->period_ns, err) < 0 ||
        parse_amount(&settings->correlation, 'c', SECOND, parse_duration, &record->correlation_ns,
                     err) < 0 ||
        parse_amount(&settings->poll, 'P', MICROSECOND, parse_duration, &record->poll_ns, err) <
            0 ||
        parse_amount(&settings->size, 's', KIB, parse_size, &record->ring_bytes, err) < 0 ||
        clock_parse(last_of(&settings->clock) ?: "mono", &record->clock, err) < 0)
        return -1;
    if (record->ring_bytes > LARGEST_RING)
        return error_usage(err, "-s is in KiB, and can be 16 GiB at most");
    if (record->poll_ns > LONGEST_POLL_NS)
        return error_usage(err, "-P is in microseconds, and can be 10 s at most");
    if (record->output && strcmp(record->output, "-") == 0 && isatty(STDOUT_FILENO))
        return error_usage(err, "a recording is binary; send -o - into a pipe or a file");
    record->ring_bytes = has_ring ? MAX(record->ring_bytes, SMALLEST_RING) : 0;
    record->poll_ns = MAX(record->poll_ns, SHORTEST_POLL_NS);
    record->correlation_ns =
        MIN(MAX(record->correlation_ns, SHORTEST_CORRELATION_NS), LONGEST_CORRELATION_NS);
    return 0;
}

static void print_entry(const char *indent, const char *name, size_t width, const char *text)
{
    printf("%s%s:%*s%s\n", indent, name, (int)(width - strlen(name) + 1), "", text);
}

static void list_sets(const struct oa_sets *sets)
{
    size_t width = 0;
    vec_each (set, sets)
        width = MAX(width, strlen(set->symbol));
    vec_each (set, sets)
        print_entry("", set->symbol, width, set->name);
}

static void list_counters(const struct oa_set *set, const struct oa_device *device)
{
    struct oa_program program;
    size_t width = 0;
    oa_program_compile(&program, set, device);
    vec_each (output, &program.outputs)
        width = MAX(width, strlen(output->counter->name));
    printf("%s (%s):\n", set->symbol, set->name);
    vec_each (output, &program.outputs)
        print_entry("  ", output->counter->name, width, output->counter->description);
    oa_program_free(&program);
}

static int act(const struct settings *settings, const struct oa_recorder_options *record,
               struct gpu *gpu, const struct oa_sets *sets, struct error *err)
{
    const char *metric = last_of(&settings->metric);
    if (metric && strcmp(metric, "list") == 0) {
        list_sets(sets);
        return 0;
    }
    if (!metric && settings->lists_counters) {
        vec_each (set, sets)
            list_counters(set, &gpu->device);
        return 0;
    }
    const struct oa_set *set = oa_sets_find(sets, metric, err);
    if (!set)
        return -1;
    if (!settings->lists_counters)
        return oa_recorder_run(record, gpu, set, err);
    list_counters(set, &gpu->device);
    return 0;
}

static int run(void *context, char **operands, struct error *err)
{
    (void)operands;
    const struct settings *settings = context;
    const char *device = last_of(&settings->device);
    if (device && strcmp(device, "list") == 0) {
        gpu_list(stdout);
        return 0;
    }
    struct oa_recorder_options record;
    int card;
    if (gather(settings, &record, err) < 0 || gpu_parse_card(device, &card, err) < 0)
        return -1;
    struct gpu gpu;
    struct diagnosis problem = gpu_open(&gpu, card);
    if (problem.cause)
        return error_set(err, "%s", diagnosis_text(problem).text);
    struct oa_sets sets = {0};
    int result = oa_sets_load(&sets, gpu.device.chip, settings->metrics_folder, err);
    if (result == 0)
        result = act(settings, &record, &gpu, &sets, err);
    oa_sets_free(&sets);
    gpu_close(&gpu);
    return result;
}

const struct command i915_record_command = {
    .name = "i915 record",
    .link = "i915-perf-recorder",
    .operands = "",
    .summary = "Record an Intel GPU's counters, as i915-perf-recorder does",
    .examples = "  rearview i915 record -m list\n"
                "  sudo rearview i915 record -m RenderBasic -p 0.0001 -o game.record\n"
                "  sudo rearview i915 record -m RenderBasic -s 65536\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
