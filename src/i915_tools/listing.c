#include "i915_tools/listing.h"

#include <inttypes.h>

#include "base/units.h"
#include "i915_tools/digits.h"

#define TEXT_SIZE (128 * KIB)

/* For what is written before the counters of a row. */
#define HEADING_ROOM 256

/* Most labels are no longer than this, and a copy of a fixed size takes no call. */
#define SHORT_LABEL 32

struct column {
    const char *symbol;
    const union oa_value *values;
    bool is_real;
    size_t label_size;
    char label[OA_SYMBOL_SIZE + 8]; /* All that comes between the last value and this one. */
};

/* Intervals in a row that have one context. */
struct stretch {
    uint64_t from_ticks, to_ticks, count;
    uint32_t context;
};

struct listing {
    struct oa_recording *recording;
    const struct listing_options *options;
    VEC(struct column) columns;

    /* A stretch's sums come before its reports, so one walk goes ahead of the other. */
    struct oa_walk ahead, behind;
    bool is_ahead_at_interval;

    FILE *out;
    char *text, *at;
};

static void add_column(struct listing *listing, const struct oa_output *output)
{
    struct column column = {
        .symbol = output->counter->symbol, .values = output->values, .is_real = output->is_real};
    column.label_size =
        (size_t)snprintf(column.label, sizeof column.label,
                         listing->options->as_csv ? "," : "\n   %s: ", output->counter->symbol);
    vec_push(&listing->columns, column);
}

static int add_named(struct listing *listing, const char *name, struct error *err)
{
    bool is_all = strcmp(name, "all") == 0, is_found = is_all;
    vec_each (output, &listing->recording->program.outputs) {
        if (is_all || strcasecmp(output->counter->symbol, name) == 0) {
            add_column(listing, output);
            is_found = true;
        }
    }
    if (listing->columns.count > OA_MAX_COUNTERS)
        return error_usage(err, "-c can name %d counters at most", OA_MAX_COUNTERS);
    return is_found ? 0 : error_set(err, "unknown counter '%s'; -c list has those there are", name);
}

static int choose_columns(struct listing *listing, struct error *err)
{
    const struct listing_options *options = listing->options;
    char *copy = must_strdup(options->counters ?: options->as_csv ? "all" : ""), *rest = copy;
    int result = 0;
    for (const char *name; result == 0 && (name = strtok_r(NULL, ", ", &rest));)
        result = add_named(listing, name, err);
    free(copy);
    return result;
}

static void list_counters(const struct oa_program *program, FILE *out)
{
    size_t width = 0;
    vec_each (output, &program->outputs)
        width = MAX(width, strlen(output->counter->symbol));
    fputs("Available counters:\n", out);
    vec_each (output, &program->outputs)
        fprintf(out, "%s:%*s%s\n", output->counter->symbol,
                (int)(width - strlen(output->counter->symbol) + 1), "", output->counter->name);
}

static uint64_t time_of(const struct listing *listing, uint64_t ticks)
{
    return clock_map_to_ns(&listing->recording->survey.clock, ticks);
}

/* As the timestamp register has them, in the bits that a report shows. */
static uint64_t register_ticks(const struct listing *listing, uint64_t ticks)
{
    return (uint32_t)ticks >> listing->recording->device.layout->tick_shift;
}

static void print_summary(const struct listing *listing)
{
    const struct oa_device *device = &listing->recording->device;
    const struct oa_survey *survey = &listing->recording->survey;
    FILE *out = listing->out;
    fprintf(out, "Recorded on device=0x%x(%s) graphics_ver=%u\n", device->pci_id,
            device->chip ? device->chip->name : "unknown",
            device->chip ? device->chip->generation : 0);
    fprintf(out, "Metric used : %s (%s) uuid=%s\n", device->set_name,
            listing->recording->set.name ?: device->set_name, device->set_uuid);
    fprintf(out, "Reports: %" PRIu64 "\nContext switches: %" PRIu64 "\n", survey->reports,
            survey->stretches);
    fprintf(out, "Timestamp correlation points: %" PRIu64 "\n", survey->correlations);
    const uint64_t mask = register_ticks(listing, UINT64_MAX);
    const struct {
        const char *title;
        uint64_t first, last;
    } ranges[] = {
        {"Timestamp correlation CPU range:", survey->clock.pairs.items[0].time_ns,
         vec_last(&survey->clock.pairs)->time_ns},
        {"Timestamp correlation GPU range (64b):", survey->first_register, survey->last_register},
        {"Timestamp correlation GPU range (32b):", survey->first_register & mask,
         survey->last_register & mask},
        {"OA data timestamp range:", register_ticks(listing, survey->first_ticks),
         register_ticks(listing, survey->last_ticks)},
        {"OA raw data timestamp range:", (uint32_t)survey->first_ticks,
         (uint32_t)survey->last_ticks},
    };
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        fprintf(out, "%-39s0x%016" PRIx64 "-0x%016" PRIx64 "\n", ranges[i].title, ranges[i].first,
                ranges[i].last);
    if (survey->reports_lost || survey->buffers_lost)
        fprintf(out, "Lost: %" PRIu64 " report-lost and %" PRIu64 " buffer-lost records\n",
                survey->reports_lost, survey->buffers_lost);
}

static void print_csv_heading(const struct listing *listing)
{
    fprintf(listing->out, "time_ns,dur_ns,context,%s",
            listing->options->per_report ? "reason" : "reports");
    vec_each (column, &listing->columns)
        fprintf(listing->out, ",%s", column->symbol);
    fputc('\n', listing->out);
}

static void flush_text(struct listing *listing)
{
    fwrite(listing->text, 1, (size_t)(listing->at - listing->text), listing->out);
    listing->at = listing->text;
}

/* Ends a row whose heading has been written up to `at`. */
static void put_values(struct listing *listing, char *at, size_t row)
{
    const struct column *column = listing->columns.items;
    for (size_t left = listing->columns.count; left; left--, column++) {
        if (column->label_size <= SHORT_LABEL)
            memcpy(at, column->label, SHORT_LABEL);
        else
            memcpy(at, column->label, sizeof column->label);
        at += column->label_size;
        at = column->is_real ? digits_real(at, column->values[row].real)
                             : digits_whole(at, column->values[row].whole);
    }
    *at++ = '\n';
    listing->at = at;
    if (at >= listing->text + TEXT_SIZE)
        flush_text(listing);
}

static char *put_csv_start(const struct listing *listing, const struct stretch *stretch)
{
    uint64_t start_ns = time_of(listing, stretch->from_ticks);
    char *at = digits_whole(listing->at, start_ns);
    *at++ = ',';
    at = digits_whole(at, minus(time_of(listing, stretch->to_ticks), start_ns));
    *at++ = ',';
    if (stretch->context != OA_NO_CONTEXT)
        at = digits_whole(at, stretch->context);
    *at++ = ',';
    return at;
}

static bool next_interval(struct oa_walk *walk)
{
    enum oa_step step;
    while ((step = oa_walk_next(walk)) && step != OA_STEP_INTERVAL)
        continue;
    return step;
}

static struct stretch take_stretch(struct listing *listing, struct oa_deltas *sum)
{
    struct oa_walk *walk = &listing->ahead;
    struct stretch stretch = {.from_ticks = walk->from_ticks, .context = walk->context};
    do {
        if (listing->columns.count)
            oa_walk_accumulate(walk, sum);
        stretch.to_ticks = walk->to_ticks;
        stretch.count++;
        listing->is_ahead_at_interval = next_interval(walk);
    } while (listing->is_ahead_at_interval && walk->follows && walk->context == stretch.context);
    return stretch;
}

static void print_stretch(struct listing *listing, const struct stretch *stretch,
                          const struct oa_deltas *sum)
{
    char *at = listing->at;
    if (listing->options->as_csv)
        at = digits_whole(put_csv_start(listing, stretch), stretch->count);
    else
        at += snprintf(at, HEADING_ROOM,
                       "Time: CPU=0x%016" PRIx64 "-0x%016" PRIx64 " GPU=0x%016" PRIx64
                       "-0x%016" PRIx64 "\nhw_id=0x%x %s",
                       time_of(listing, stretch->from_ticks), time_of(listing, stretch->to_ticks),
                       register_ticks(listing, stretch->from_ticks),
                       register_ticks(listing, stretch->to_ticks), stretch->context,
                       stretch->context == OA_NO_CONTEXT ? "(idle)" : "");
    oa_program_run(&listing->recording->program, sum, 1);
    put_values(listing, at, 0);
}

static void print_reports(struct listing *listing, uint64_t limit)
{
    struct oa_walk *walk = &listing->behind;
    struct oa_deltas deltas[OA_BATCH];
    struct stretch intervals[OA_BATCH];
    const char *reasons[OA_BATCH];
    size_t count = OA_BATCH;
    for (uint64_t done = 0; count == OA_BATCH && !ferror(listing->out); done += count) {
        for (count = 0; count < OA_BATCH && done + count < limit && next_interval(walk); count++) {
            deltas[count] = (struct oa_deltas){0};
            oa_walk_accumulate(walk, &deltas[count]);
            intervals[count] = (struct stretch){walk->from_ticks, walk->to_ticks, 1, walk->context};
            reasons[count] = oa_walk_reason(walk);
        }
        oa_program_run(&listing->recording->program, deltas, count);
        for (size_t row = 0; row < count; row++) {
            char *at =
                listing->options->as_csv
                    ? put_csv_start(listing, &intervals[row])
                    : stpcpy(digits_whole(stpcpy(listing->at, " report"), done + row), " = ");
            put_values(listing, stpcpy(at, reasons[row]), row);
        }
    }
}

static void print_stretches(struct listing *listing)
{
    listing->is_ahead_at_interval = next_interval(&listing->ahead);
    while (listing->is_ahead_at_interval && !ferror(listing->out)) {
        struct oa_deltas sum = {0};
        struct stretch stretch = take_stretch(listing, &sum);
        print_stretch(listing, &stretch, &sum);
        if (listing->options->per_report)
            print_reports(listing, stretch.count);
    }
}

static void print_all(struct listing *listing)
{
    struct oa_recording *recording = listing->recording;
    size_t row_room = HEADING_ROOM + DIGITS_ROOM +
                      listing->columns.count * (sizeof listing->columns.items->label + DIGITS_ROOM);
    listing->at = listing->text = must_calloc(1, TEXT_SIZE + row_room);
    listing->ahead.device = listing->behind.device = &recording->device;
    listing->ahead.reader = oa_reader_of_file(recording->fd, recording->size);
    listing->behind.reader = oa_reader_of_file(recording->fd, recording->size);
    (listing->options->as_csv ? print_csv_heading : print_summary)(listing);
    if (listing->options->as_csv && listing->options->per_report)
        print_reports(listing, UINT64_MAX);
    else
        print_stretches(listing);
    flush_text(listing);
    oa_reader_free(&listing->ahead.reader);
    oa_reader_free(&listing->behind.reader);
    free(listing->text);
}

int listing_print(struct oa_recording *recording, const struct listing_options *options, FILE *out,
                  struct error *err)
{
    if (options->counters && strcmp(options->counters, "list") == 0) {
        list_counters(&recording->program, out);
        return 0;
    }
    struct listing listing = {.recording = recording, .options = options, .out = out};
    int result = choose_columns(&listing, err);
    if (result == 0)
        print_all(&listing);
    vec_free(&listing.columns);
    return result;
}
