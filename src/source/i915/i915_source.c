/* The source behind --i915. An Intel GPU's Observation Architecture (OA) unit writes periodic
 * reports of its counters. This reads them from the i915 driver, and stores them as raw blocks
 * (blocks.h), which are decoded on reading. */
#include "base/say.h"
#include "source/i915/blocks.h"
#include "source/i915/stream.h"
#include "source/i915/tracks.h"
#include "source/source.h"

/* Each block ends with a correlation, so this is also how often the clocks are read. */
#define BLOCK_NS (250 * MILLISECOND)
#define BLOCK_SIZE MIB
#define BLOCKS_IN_MEMORY 8

/* A file that grows has no length to go by, so it gets that of the default window. */
#define STREAMED_LENGTH_NS (30 * SECOND)

/* Far more than a report can be late by, or the clocks can drift apart within a block. */
#define MARGIN_NS (100 * MILLISECOND)

/* A longer one would hold a block back for more than a streamed file allows. */
#define LONGEST_PERIOD_NS SECOND

struct i915_options {
    const char *metric_set; /* NULL without --i915. */
    const char *card, *metrics_folder;
    uint64_t period_ns;
    int card_number;
};

struct i915_source {
    struct source base;
    const struct source_config *config;
    const struct source_host *host;
    struct gpu gpu;
    struct oa_stream stream; /* Closed once it has failed. */
    uint64_t opened_ns;

    struct buffer block, arrived;
    size_t block_size;
    uint64_t block_start_ns, stored_ns;
    bool has_new_records;
};

extern const struct source_type i915_source_type;

#define FIELD(member) offsetof(struct i915_options, member)

static const struct option_spec option_table[] = {
    {0, "i915", "METRIC_SET", OPTION_TEXT, FIELD(metric_set),
     "Add an Intel GPU's counters, such as RenderBasic; it needs no target"},
    {0, "i915-period", "TIME", OPTION_DURATION, FIELD(period_ns),
     "Between the GPU's reports (1ms); its nearest is taken"},
    {0, "i915-device", "N", OPTION_TEXT, FIELD(card),
     "Take them from /dev/dri/cardN (the first Intel GPU)"},
    {0, "metrics-dir", "DIR", OPTION_TEXT, FIELD(metrics_folder),
     "Where Intel's oa-*.xml files are"},
    {0},
};

static bool is_wanted(const void *options)
{
    return ((const struct i915_options *)options)->metric_set;
}

static int configure(void *context, const struct source_config *config, struct error *err)
{
    (void)config;
    struct i915_options *options = context;
    if (!options->metric_set && (options->card || options->metrics_folder || options->period_ns))
        return error_usage(err, "--i915-period, --i915-device and --metrics-dir need --i915");
    if (options->period_ns > LONGEST_PERIOD_NS)
        return error_usage(err, "a period of %s is out of range: --i915-period is at most 1s",
                           format_duration(options->period_ns).text);
    return gpu_parse_card(options->card, &options->card_number, err);
}

static void define(const struct i915_source *source, enum oa_definition_key key,
                   struct buffer *bytes)
{
    source->host->define(source->host->context,
                         &(struct raw_definition){OA_RAW_FORMAT, key, bytes->items, bytes->count});
    vec_free(bytes);
}

static void define_step(const struct i915_source *source, uint64_t length_ns)
{
    struct buffer bytes = {0};
    buffer_varint(&bytes, oa_tracks_step_ns(length_ns));
    define(source, OA_KEY_STEP, &bytes);
}

static void close_source(struct source *base)
{
    struct i915_source *source = (struct i915_source *)base;
    oa_stream_close(&source->stream);
    gpu_close(&source->gpu);
    vec_free(&source->block);
    vec_free(&source->arrived);
    free(source);
}

static void describe(struct i915_source *source, const struct oa_set *set)
{
    struct buffer bytes = {0};
    oa_device_put(&source->gpu.device, &bytes);
    define(source, OA_KEY_DEVICE, &bytes);
    oa_set_put(set, &bytes);
    define(source, OA_KEY_COUNTERS, &bytes);
    define_step(source, STREAMED_LENGTH_NS);

    struct oa_program program;
    oa_program_compile(&program, set, &source->gpu.device);
    if (program.unreadable)
        source_note(source->host, OA_UNREADABLE, program.unreadable);
    oa_program_free(&program);
    char *what = oa_stream_describe(&source->stream);
    say("GPU counters: %s", what);
    free(what);
}

static int start(struct i915_source *source, struct oa_sets *sets, struct error *err)
{
    const struct i915_options *options = source_options(source->config, &i915_source_type);
    struct diagnosis problem = gpu_open(&source->gpu, options->card_number);
    if (problem.cause)
        return error_set(err, "%s", diagnosis_text(problem).text);
    if (oa_sets_load(sets, source->gpu.device.chip, options->metrics_folder, err) < 0)
        return -1;
    const struct oa_set *set = oa_sets_find(sets, options->metric_set, err);
    if (!set || oa_stream_open(&source->stream, &source->gpu, set,
                               options->period_ns ?: OA_DEFAULT_PERIOD_NS, OA_DEFAULT_POLL_NS,
                               source->config->clock, &source->block, err) < 0)
        return -1;
    source->opened_ns = source->stored_ns = source->stream.correlated_ns;
    describe(source, set);
    return 0;
}

static struct source *open_source(const struct source_config *config,
                                  const struct source_host *host, struct error *err)
{
    struct i915_source *source = must_calloc(1, sizeof *source);
    source->base = (struct source){.type = &i915_source_type, .fd = -1};
    source->config = config;
    source->host = host;
    source->gpu.fd = -1;
    source->block_size = MIN(BLOCK_SIZE, config->memory_bytes / BLOCKS_IN_MEMORY);
    struct oa_sets sets = {0};
    int result = start(source, &sets, err);
    oa_sets_free(&sets);
    if (result == 0)
        return &source->base;
    close_source(&source->base);
    return NULL;
}

/* Leaves in the block what the next must begin with: the last two correlations, between which the
 * last report lies, and that report with its context; or if the store had no room, a record of the
 * loss. */
static void start_next_block(struct buffer *block, const struct oa_context *running, bool is_kept)
{
    struct oa_record last[3] = {0};
    struct oa_reader reader = {.left = cursor_over(block->items, block->count)};
    for (struct oa_record record; oa_reader_next(&reader, &record);) {
        if (record.type == OA_RECORD_CORRELATION) {
            last[0] = last[1];
            last[1] = record;
        } else if (record.type == OA_RECORD_SAMPLE) {
            last[2] = record;
        } else if (record.type == OA_RECORD_BUFFER_LOST) {
            last[2].type = 0;
        }
    }
    if (!is_kept)
        last[2] = (struct oa_record){.type = OA_RECORD_BUFFER_LOST};
    struct buffer next = {0};
    oa_context_put(running, &next);
    for (size_t i = 0; i < COUNT_OF(last); i++)
        if (last[i].type)
            oa_record_put(&next, last[i].type, last[i].payload.at, last[i].payload.left);
    block->count = 0;
    buffer_bytes(block, next.items, next.count);
    vec_free(&next);
}

/* A report cannot be from before the stream was opened, or from after it was read. */
static void check_times(struct i915_source *source, struct range span)
{
    if (span.start_ns + MARGIN_NS < source->opened_ns ||
        span.end_ns > source->stream.correlated_ns + MARGIN_NS)
        source_note(
            source->host,
            "the times in the GPU's reports disagree with its clock, so its counters "
            "are misplaced or missing on the timeline; rearview i915 record keeps them all");
}

static struct range survey_block(struct i915_source *source, struct oa_context *running)
{
    struct oa_survey survey;
    struct oa_device device = source->gpu.device;
    oa_survey(&survey, &device,
              &(struct oa_reader){.left = cursor_over(source->block.items, source->block.count)});
    struct range span = {source->stored_ns, source->stored_ns};
    if (survey.reports)
        span = (struct range){clock_map_to_ns(&survey.clock, survey.first_ticks),
                              clock_map_to_ns(&survey.clock, survey.last_ticks)};
    clock_map_free(&survey.clock);
    *running = survey.running;
    check_times(source, span);
    source->block_start_ns = span.start_ns = MAX(span.start_ns, source->block_start_ns);
    span.end_ns = MAX(span.end_ns, span.start_ns);
    return span;
}

static int store_block(struct i915_source *source, struct error *err)
{
    int result = oa_stream_correlate(&source->stream, &source->block, err);
    struct oa_context running;
    struct raw_block block = {.format = OA_RAW_FORMAT,
                              .span = survey_block(source, &running),
                              .bytes = source->block.items,
                              .size = source->block.count};
    start_next_block(&source->block, &running,
                     source->host->keep_block(source->host->context, &block));
    source->stored_ns = source->stream.correlated_ns;
    source->has_new_records = false;
    return result;
}

/* One read can be more than a block of a small history may hold. */
static int take_arrived(struct i915_source *source, struct error *err)
{
    struct oa_reader reader = {.left = cursor_over(source->arrived.items, source->arrived.count)};
    source->arrived.count = 0;
    for (struct oa_record record; oa_reader_next(&reader, &record);) {
        oa_record_put(&source->block, record.type, record.payload.at, record.payload.left);
        source->has_new_records = true;
        if (source->block.count >= source->block_size && store_block(source, err) < 0)
            return -1;
    }
    return 0;
}

static void take_reports(struct i915_source *source, bool stores_all)
{
    struct error err, later;
    int result = source->stream.fd >= 0;
    for (size_t reads = 0; result > 0 && reads < OA_MAX_READS; reads++) {
        result = oa_stream_read(&source->stream, &source->arrived, &err);
        result = take_arrived(source, &err) < 0 ? -1 : result;
    }
    bool is_due = clock_now_ns(source->config->clock) - source->stored_ns >= BLOCK_NS;
    if (source->has_new_records && (is_due || stores_all || result < 0) &&
        store_block(source, result < 0 ? &later : &err) < 0)
        result = -1;
    if (result < 0) {
        source_note(source->host, "the GPU's counters end early: %s", err.text);
        oa_stream_close(&source->stream);
        source->base.is_done = source->config->scope.kind == SCOPE_NONE;
    }
}

static uint64_t drain(struct source *base)
{
    struct i915_source *source = (struct i915_source *)base;
    take_reports(source, false);
    return clock_now_ns(source->config->clock);
}

/* The kernel gives only the reports that were there when it last looked. */
static uint64_t flush(struct source *base, uint64_t deadline_ns)
{
    struct i915_source *source = (struct i915_source *)base;
    const struct source_config *config = source->config;
    take_reports(source, false);
    if (source->stream.fd >= 0)
        oa_stream_await(&source->stream, minus(deadline_ns, clock_now_ns(config->clock)));
    take_reports(source, true);
    uint64_t now_ns = clock_now_ns(config->clock);
    if (source->stream.fd >= 0 && !source->stream.reports &&
        now_ns - source->opened_ns > source->stream.period_ns + MARGIN_NS)
        source_note(source->host,
                    "the GPU has given no report, though its stream is open; see dmesg");
    if (!config->is_streamed)
        define_step(source, MIN(now_ns - source->opened_ns, config->last_ns));
    return now_ns;
}

const struct source_type i915_source_type = {
    .options = option_table,
    .options_size = sizeof(struct i915_options),
    .is_wanted = is_wanted,
    .configure = configure,
    .device = "the Intel GPU",
    .open = open_source,
    .drain = drain,
    .flush = flush,
    .close = close_source,
};
