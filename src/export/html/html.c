/* The page: a viewer, with each recording's report and timeline as its data. */
#include "base/units.h"
#include "export/export.h"
#include "export/html/columns.h"
#include "export/html/document.h"
#include "report/report.h"

/* Text that is written to a stream, and then becomes a block. */
struct draft {
    FILE *stream;
    char *text;
    size_t size;
};

static FILE *draft_open(struct draft *draft)
{
    draft->stream = open_memstream(&draft->text, &draft->size);
    if (!draft->stream)
        abort();
    return draft->stream;
}

static void draft_finish(struct draft *draft, const char *name, size_t number, FILE *out)
{
    if (fclose(draft->stream) != 0)
        abort();
    document_add_block(out, name, number, draft->text, draft->size);
    free(draft->text);
}

/* `spikes` gets the surroundings of all that the report explains. */
static int add_report(struct input *input, struct between between, size_t number,
                      struct range_list *spikes, FILE *out, struct error *err)
{
    struct report_options options = {REPORT_JSON, between, .omits_arguments = true,
                                     .explained = spikes};
    struct draft report;
    int result = report_write(input, options, draft_open(&report), err);
    draft_finish(&report, "report", number, out);
    vec_each (spike, spikes) {
        uint64_t margin_ns = MAX((spike->end_ns - spike->start_ns) / 2, 10 * MILLISECOND);
        *spike = (struct range){minus(spike->start_ns, margin_ns), spike->end_ns + margin_ns};
    }
    return result < 0 ? -1 : input_rewind(input, err);
}

static int add_recording(struct input *input, struct between between, size_t number, size_t count,
                         FILE *out, struct error *err)
{
    struct lanes lanes = {.share = (unsigned)count};
    struct range range = RANGE_ALL;
    int result = between.edges[0] ? between_find(between, input, &range, NULL, err) : 0;
    if (result == 0)
        result = add_report(input, between, number, &lanes.near, out, err);
    if (result == 0)
        result = lanes_read(&lanes, input, range, err);
    if (result == 0) {
        struct draft tables;
        struct buffer columns = {0};
        columns_write(&lanes, input->catalog, draft_open(&tables), &columns);
        draft_finish(&tables, "tables", number, out);
        document_add_block(out, "columns", number, columns.items, columns.count);
        vec_free(&columns);
    }
    lanes_free(&lanes);
    return result;
}

int export_html(const struct export_inputs *inputs, FILE *out, struct error *err)
{
    struct input *input = inputs->open(inputs->context, inputs->paths[0], err);
    if (!input)
        return -1;
    document_begin(out);
    int result = add_recording(input, inputs->between, 0, 1, out, err);
    document_end(out);
    inputs->close(input);
    return result;
}
