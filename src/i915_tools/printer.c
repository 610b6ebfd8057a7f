#include "i915_tools/printer.h"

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

/* Consecutive intervals that have the same context. */
struct context_run {
    uint64_t from_ticks, to_ticks, count;
    uint32_t context;
};

struct printer {
    struct oa_recording *recording;
    const struct oa_print_options *options;
    VEC(struct column) columns;

    /* A run's sums are printed before its reports, so one walk goes ahead of the other. */
    struct oa_walk ahead, behind;
    bool is_ahead_at_interval;

    FILE *out;
    char *text, *at;
};

static void add_column(struct printer *printer, const struct oa_output *output)
{
    struct column column = {
        .symbol = output->counter->symbol, .values = output->values, .is_real = output->is_real};
    column.label_size =
        (size_t)snprintf(column.label, sizeof column.label,
                         printer->options->as_csv ? "," : "\n   %s: ", output->counter->symbol);
    vec_push(&printer->columns, column);
}

static int add_named(struct printer *printer, const char *name, struct error *err)
{
    bool is_all = strcmp(name, "all") == 0, is_found = is_all;
    vec_each (output, &printer->recording->program.outputs) {
        if (is_all || strcasecmp(output->counter->symbol, name) == 0) {
            add_column(printer, output);
            is_found = true;
        }
    }
    if (printer->columns.count > OA_MAX_COUNTERS)
        return error_usage(err, "-c can name %d counters at most", OA_MAX_COUNTERS);
    return is_found ? 0 : error_set(err, "unknown counter '%s'; -c list has those there are", name);
}

static int choose_columns(struct printer *printer, struct error *err)
{
    const struct oa_print_options *options = printer->options;
    char *copy = must_strdup(options->counters ?: options->as_csv ? "all" : ""), *rest = copy;
    int result = 0;
    for (const char *name; result == 0 && (name = strtok_r(NULL, ", ", &rest));)
        result = add_named(printer, name, err);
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

static uint64_t time_of(const struct printer *printer, uint64_t ticks)
{
    return clock_map_to_ns(&printer->recording->survey.clock, ticks);
}

/* As the timestamp register has them, in the bits that a report shows. */
static uint64_t register_ticks(const struct printer *printer, uint64_t ticks)
{
    return (uint32_t)ticks >> printer->recording->device.layout->tick_shift;
}

static void print_summary(const struct printer *printer)
{
    const struct oa_device *device = &printer->recording->device;
    const struct oa_survey *survey = &printer->recording->survey;
    FILE *out = printer->out;
    fprintf(out, "Recorded on device=0x%x(%s) graphics_ver=%u\n", device->pci_id,
            device->chip ? device->chip->name : "unknown",
            device->chip ? device->chip->generation : 0);
    fprintf(out, "Metric used : %s (%s) uuid=%s\n", device->set_name,
            printer->recording->set.name ?: device->set_name, device->set_uuid);
    fprintf(out, "Reports: %" PRIu64 "\nContext switches: %" PRIu64 "\n", survey->reports,
            survey->context_runs);
    fprintf(out, "Timestamp correlation points: %" PRIu64 "\n", survey->correlations);
    const uint64_t mask = register_ticks(printer, UINT64_MAX);
    const struct {
        const char *title;
        uint64_t first, last;
    } ranges[] = {
        {"Timestamp correlation CPU range:", survey->clock.pairs.items[0].time_ns,
         vec_last(&survey->clock.pairs)->time_ns},
        {"Timestamp correlation GPU range (64b):", survey->first_register, survey->last_register},
        {"Timestamp correlation GPU range (32b):", survey->first_register & mask,
         survey->last_register & mask},
        {"OA data timestamp range:", register_ticks(printer, survey->first_ticks),
         register_ticks(printer, survey->last_ticks)},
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

static void print_csv_heading(const struct printer *printer)
{
    fprintf(printer->out, "time_ns,dur_ns,context,%s",
            printer->options->per_report ? "reason" : "reports");
    vec_each (column, &printer->columns)
        fprintf(printer->out, ",%s", column->symbol);
    fputc('\n', printer->out);
}

static void flush_text(struct printer *printer)
{
    fwrite(printer->text, 1, (size_t)(printer->at - printer->text), printer->out);
    printer->at = printer->text;
}

/* Ends a row whose heading has been written up to `at`. */
static void put_values(struct printer *printer, char *at, size_t row)
{
    const struct column *column = printer->columns.items;
    for (size_t left = printer->columns.count; left; left--, column++) {
        if (column->label_size <= SHORT_LABEL)
            memcpy(at, column->label, SHORT_LABEL);
        else
            memcpy(at, column->label, sizeof column->label);
        at += column->label_size;
        at = column->is_real ? digits_real(at, column->values[row].real)
                             : digits_whole(at, column->values[row].whole);
    }
    *at++ = '\n';
    printer->at = at;
    if (at >= printer->text + TEXT_SIZE)
        flush_text(printer);
}

static char *put_csv_start(const struct printer *printer, const struct context_run *run)
{
    uint64_t start_ns = time_of(printer, run->from_ticks);
    char *at = digits_whole(printer->at, start_ns);
    *at++ = ',';
    at = digits_whole(at, minus(time_of(printer, run->to_ticks), start_ns));
    *at++ = ',';
    if (run->context != OA_NO_CONTEXT)
        at = digits_whole(at, run->context);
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

static struct context_run take_context_run(struct printer *printer, struct oa_deltas *sum)
{
    struct oa_walk *walk = &printer->ahead;
    struct context_run run = {.from_ticks = walk->from_ticks, .context = walk->context};
    do {
        if (printer->columns.count)
            oa_walk_accumulate(walk, sum);
        run.to_ticks = walk->to_ticks;
        run.count++;
        printer->is_ahead_at_interval = next_interval(walk);
    } while (printer->is_ahead_at_interval && walk->follows && walk->context == run.context);
    return run;
}

static void print_context_run(struct printer *printer, const struct context_run *run,
                              const struct oa_deltas *sum)
{
    char *at = printer->at;
    if (printer->options->as_csv)
        at = digits_whole(put_csv_start(printer, run), run->count);
    else
        at += snprintf(at, HEADING_ROOM,
                       "Time: CPU=0x%016" PRIx64 "-0x%016" PRIx64 " GPU=0x%016" PRIx64
                       "-0x%016" PRIx64 "\nhw_id=0x%x %s",
                       time_of(printer, run->from_ticks), time_of(printer, run->to_ticks),
                       register_ticks(printer, run->from_ticks),
                       register_ticks(printer, run->to_ticks), run->context,
                       run->context == OA_NO_CONTEXT ? "(idle)" : "");
    oa_program_run(&printer->recording->program, sum, 1);
    put_values(printer, at, 0);
}

static void print_reports(struct printer *printer, uint64_t limit)
{
    struct oa_walk *walk = &printer->behind;
    struct oa_deltas deltas[OA_BATCH];
    struct context_run intervals[OA_BATCH];
    const char *reasons[OA_BATCH];
    size_t count = OA_BATCH;
    for (uint64_t done = 0; count == OA_BATCH && !ferror(printer->out); done += count) {
        for (count = 0; count < OA_BATCH && done + count < limit && next_interval(walk); count++) {
            deltas[count] = (struct oa_deltas){0};
            oa_walk_accumulate(walk, &deltas[count]);
            intervals[count] =
                (struct context_run){walk->from_ticks, walk->to_ticks, 1, walk->context};
            reasons[count] = oa_walk_reason(walk);
        }
        oa_program_run(&printer->recording->program, deltas, count);
        for (size_t row = 0; row < count; row++) {
            char *at =
                printer->options->as_csv
                    ? put_csv_start(printer, &intervals[row])
                    : stpcpy(digits_whole(stpcpy(printer->at, " report"), done + row), " = ");
            put_values(printer, stpcpy(at, reasons[row]), row);
        }
    }
}

static void print_context_runs(struct printer *printer)
{
    printer->is_ahead_at_interval = next_interval(&printer->ahead);
    while (printer->is_ahead_at_interval && !ferror(printer->out)) {
        struct oa_deltas sum = {0};
        struct context_run run = take_context_run(printer, &sum);
        print_context_run(printer, &run, &sum);
        if (printer->options->per_report)
            print_reports(printer, run.count);
    }
}

static void print_all(struct printer *printer)
{
    struct oa_recording *recording = printer->recording;
    size_t row_room = HEADING_ROOM + DIGITS_ROOM +
                      printer->columns.count * (sizeof printer->columns.items->label + DIGITS_ROOM);
    printer->at = printer->text = must_calloc(1, TEXT_SIZE + row_room);
    printer->ahead.device = printer->behind.device = &recording->device;
    printer->ahead.reader = oa_reader_of_file(recording->fd, recording->size);
    printer->behind.reader = oa_reader_of_file(recording->fd, recording->size);
    (printer->options->as_csv ? print_csv_heading : print_summary)(printer);
    if (printer->options->as_csv && printer->options->per_report)
        print_reports(printer, UINT64_MAX);
    else
        print_context_runs(printer);
    flush_text(printer);
    oa_reader_free(&printer->ahead.reader);
    oa_reader_free(&printer->behind.reader);
    free(printer->text);
}

int oa_print(struct oa_recording *recording, const struct oa_print_options *options, FILE *out,
             struct error *err)
{
    if (options->counters && strcmp(options->counters, "list") == 0) {
        list_counters(&recording->program, out);
        return 0;
    }
    struct printer printer = {.recording = recording, .options = options, .out = out};
    int result = choose_columns(&printer, err);
    if (result == 0)
        print_all(&printer);
    vec_free(&printer.columns);
    return result;
}
