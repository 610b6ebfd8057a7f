#include "report/find.h"
#include "report/print.h"
#include "store/format.h"

#define SECTION(finding, printer_name, ...)      \
    extern const struct finder finding##_finder; \
    extern const struct printer printer_name##_printer;
#include "report/sections.def"
#undef SECTION

/* The last column of sections.def. The others are numbered by enum report_form. */
enum { BRIEF_OF_TRIGGER = REPORT_BRIEF + 1 };

static const struct section {
    const struct finder *finder;
    const struct printer *printer;
    unsigned places[BRIEF_OF_TRIGGER + 1];
} sections[] = {
#define SECTION(finding, printer_name, ...) \
    {&finding##_finder, &printer_name##_printer, {__VA_ARGS__}},
#include "report/sections.def"
};

struct finding {
    const struct finder *finder;
    void *value;
};

struct report {
    struct analysis analysis;
    struct totals whole, in_range, *totals;
    struct {
        TABLE_OF(struct finding);
    } findings;                                            /* By finder. */
    VEC(struct finding) followers[EVENT_INSTRUCTIONS + 1]; /* By the event type that they take. */
};

static void start_findings(struct report *report, enum report_form form)
{
    for (const struct section *section = sections; section < sections + COUNT_OF(sections);
         section++) {
        if (!section->places[form] && !(form == REPORT_BRIEF && section->places[BRIEF_OF_TRIGGER]))
            continue;
        struct finding *finding = table_at(&report->findings, (uintptr_t)section->finder);
        if (finding->value)
            continue;
        *finding = (struct finding){section->finder, must_calloc(1, section->finder->size)};
        if (section->finder->add)
            vec_push(&report->followers[section->finder->event_type], *finding);
    }
}

static void add_event(void *context, const struct event *event)
{
    struct report *report = context;
    vec_each (finding, &report->followers[event->type])
        finding->finder->add(finding->value, event);
    totals_add(report->totals, event);
}

static void send_to_both(void *context, const struct event *event)
{
    const struct sink *sinks = context;
    sink_send(sinks[0], event);
    sink_send(sinks[1], event);
}

/* Fills the index too, if there is one already. */
static int read_range(struct report *report, struct input *input, struct range range,
                      struct error *err)
{
    struct index *index = report->analysis.index;
    struct sink out = {add_event, report};
    if (!index)
        return timeline_read(input, range, TIMELINE_AS_FINISHED, out, err);
    struct timeline *timeline = timeline_new(input, range, TIMELINE_AS_FINISHED, out);
    struct sink sinks[] = {timeline_sink(timeline), index_sink(index)};
    int result = input_read(input, (struct sink){send_to_both, sinks}, err)
                     ?: timeline_finish(timeline, err) ?: index_finish(index, input, err);
    timeline_free(timeline);
    return result;
}

/* A range is known only once the whole has been read, since its edges may be markers. */
static int read_totals(struct report *report, struct input *input, struct error *err)
{
    struct analysis *analysis = &report->analysis;
    struct between between = analysis->options.between;
    struct range range = RANGE_ALL;
    report->totals = between.edges[0] ? &report->in_range : &report->whole;
    if (between.edges[0] && between_read(between, input, &report->whole, &range, err) < 0)
        return -1;
    if (read_range(report, input, range, err) < 0)
        return -1;
    totals_finish(report->totals);
    analysis->range = between.edges[0] ? range : timeline_range(input, range);
    analysis->totals = report->totals;
    analysis->whole = &report->whole;
    analysis->main = totals_profile(report->totals, MEASURE_SAMPLES,
                                    totals_main(&report->whole, input->info.sample_event)->event);
    return 0;
}

static int read_and_plan(struct report *report, struct input *input, struct error *err)
{
    if (read_totals(report, input, err) < 0)
        return -1;
    vec_each (finding, &report->findings)
        if (finding->finder->plan)
            finding->finder->plan(finding->value, &report->analysis);
    return 0;
}

/* An .rv file's triggers can be read without unpacking the rest. They mostly say what the index
 * must cover, so it can be filled in the same pass as the totals. */
static int foresee_index(struct report *trial, struct input *input, struct error *err)
{
    if (trial->analysis.options.between.edges[0] || !input_has_magic(input, RV_MAGIC))
        return 0;
    trial->analysis.options.explained = NULL;
    struct finding *finding = table_at(&trial->findings, (uintptr_t)&triggers_finder);
    *finding = (struct finding){&triggers_finder, must_calloc(1, triggers_finder.size)};
    /* A catalog's ids are in the order of reading, and they break ties. */
    struct input before = *input;
    input->catalog = trial->analysis.catalog = catalog_new();
    input->lines = NULL;
    input->skips_outside = &(struct range){0};
    input->skips_calls = true;
    input->only_event = NULL;
    int result = read_and_plan(trial, input, err);
    catalog_free(input->catalog);
    input->catalog = before.catalog;
    input->lines = before.lines;
    input->skips_outside = before.skips_outside;
    input->skips_calls = before.skips_calls;
    input->has_skipped_calls = before.has_skipped_calls;
    input->only_event = before.only_event;
    return result ?: input_rewind(input, err);
}

static bool want_the_same(const struct analysis *a, const struct analysis *b)
{
    bool is_same = a->wanted.count == b->wanted.count;
    for (size_t i = 0; is_same && i < a->wanted.count; i++) {
        struct index_request x = a->wanted.items[i], y = b->wanted.items[i];
        is_same = x.range.start_ns == y.range.start_ns && x.range.end_ns == y.range.end_ns &&
                  x.tid == y.tid;
    }
    return is_same;
}

static int find_all(struct report *report, struct report *trial, struct input *input,
                    struct error *err)
{
    struct analysis *analysis = &report->analysis, *foreseen = &trial->analysis;
    if (foresee_index(trial, input, err) < 0)
        return -1;
    if (foreseen->wanted.count)
        analysis->index = index_new(input, foreseen->wanted.items, foreseen->wanted.count);
    if (read_and_plan(report, input, err) < 0)
        return -1;
    if (!want_the_same(analysis, foreseen)) {
        index_free(analysis->index);
        analysis->index = input_rewind(input, err) < 0 ? NULL
                                                       : index_read(input, analysis->wanted.items,
                                                                    analysis->wanted.count, err);
        if (!analysis->index)
            return -1;
    }
    vec_each (finding, &report->findings)
        if (finding->finder->find && analysis->result == 0)
            finding->finder->find(finding->value, analysis);
    return analysis->result;
}

static int by_place(const void *left, const void *right, void *column)
{
    const struct section *a = left, *b = right;
    return ORDER(a->places[*(unsigned *)column], b->places[*(unsigned *)column]);
}

static void print_all(const struct report *report, FILE *out)
{
    const struct analysis *analysis = &report->analysis;
    enum report_form form = analysis->options.form;
    unsigned column = form == REPORT_BRIEF && analysis->explains_trigger ? BRIEF_OF_TRIGGER : form;
    struct section order[COUNT_OF(sections)];
    qsort_r(memcpy(order, sections, sizeof order), COUNT_OF(order), sizeof *order, by_place,
            &column);
    struct subject about = {analysis->catalog, &analysis->input->info, analysis->range};
    struct json json = {.out = out};
    if (form == REPORT_JSON)
        json_open(&json, NULL, '{');
    for (const struct section *section = order; section < order + COUNT_OF(order); section++) {
        const struct finding *finding = table_find(&report->findings, (uintptr_t)section->finder);
        if (!finding || !section->places[column])
            continue;
        if (form == REPORT_JSON)
            section->printer->json(finding->value, &about, &json);
        else
            (form == REPORT_TEXT ? section->printer->text : section->printer->brief)(finding->value,
                                                                                     &about, out);
    }
    if (form == REPORT_JSON) {
        json_close(&json, '}');
        json_end_line(&json);
    }
}

static void report_free(struct report *report)
{
    vec_each (finding, &report->findings) {
        if (finding->finder->free)
            finding->finder->free(finding->value);
        free(finding->value);
    }
    table_free(&report->findings);
    for (size_t type = 0; type < COUNT_OF(report->followers); type++)
        vec_free(&report->followers[type]);
    vec_free(&report->analysis.wanted);
    index_free(report->analysis.index);
    totals_free(&report->whole);
    totals_free(&report->in_range);
}

int report_write(struct input *input, struct report_options options, FILE *out, struct error *err)
{
    struct report report = {
        .analysis = {.input = input, .catalog = input->catalog, .options = options, .err = err}};
    struct report trial = report;
    start_findings(&report, options.form);
    int result = find_all(&report, &trial, input, err);
    if (result == 0)
        print_all(&report, out);
    report_free(&trial);
    report_free(&report);
    return result;
}
