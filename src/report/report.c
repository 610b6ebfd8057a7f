#include "report/find.h"
#include "report/print.h"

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

/* A range is known only once the whole has been read, since its edges may be markers. */
static int read_totals(struct report *report, struct input *input, struct error *err)
{
    struct analysis *analysis = &report->analysis;
    struct between between = analysis->options.between;
    struct range range = RANGE_ALL;
    report->totals = between.edges[0] ? &report->in_range : &report->whole;
    if (between.edges[0] && between_read(between, input, &report->whole, &range, err) < 0)
        return -1;
    if (timeline_read(input, range, TIMELINE_AS_FINISHED, (struct sink){add_event, report}, err) <
        0)
        return -1;
    totals_finish(report->totals);
    analysis->range = between.edges[0] ? range : timeline_range(input, range);
    analysis->totals = report->totals;
    analysis->whole = &report->whole;
    analysis->main = totals_profile(report->totals, MEASURE_SAMPLES,
                                    totals_main(&report->whole, input->info.sample_event)->event);
    return 0;
}

static int find_all(struct report *report, struct input *input, struct error *err)
{
    struct analysis *analysis = &report->analysis;
    if (read_totals(report, input, err) < 0)
        return -1;
    vec_each (finding, &report->findings)
        if (finding->finder->plan)
            finding->finder->plan(finding->value, analysis);
    if (analysis->wanted.count && (input_rewind(input, err) < 0 ||
                                   !(analysis->index = index_read(input, analysis->wanted.items,
                                                                  analysis->wanted.count, err))))
        return -1;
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

int report_write(struct input *input, struct report_options options, FILE *out, struct error *err)
{
    struct report report = {
        .analysis = {.input = input, .catalog = input->catalog, .options = options, .err = err}};
    start_findings(&report, options.form);
    int result = find_all(&report, input, err);
    if (result == 0)
        print_all(&report, out);
    vec_each (finding, &report.findings) {
        if (finding->finder->free)
            finding->finder->free(finding->value);
        free(finding->value);
    }
    table_free(&report.findings);
    for (size_t type = 0; type < COUNT_OF(report.followers); type++)
        vec_free(&report.followers[type]);
    vec_free(&report.analysis.wanted);
    index_free(report.analysis.index);
    totals_free(&report.whole);
    totals_free(&report.in_range);
    return result;
}
