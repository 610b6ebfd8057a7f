/* A Perfetto trace: hands each event to the parts that draw it. */
#include "analysis/totals.h"
#include "base/units.h"
#include "export/export.h"
#include "export/perfetto/chains.h"
#include "export/perfetto/flame_chart.h"
#include "export/perfetto/landmarks.h"
#include "export/perfetto/samples.h"
#include "export/perfetto/scheduling.h"
#include "export/perfetto/slices.h"

struct perfetto {
    const struct input *input;
    struct range range;
    struct timeline *timeline;
    struct totals totals;       /* Of the samples alone. */
    const struct profile *main; /* The event that the flame graph is of. */
    bool is_charted;            /* Its samples say where the time went. */
    bool has_clock, has_begun;
    struct event_list triggers;
    struct trace trace;
    struct flame_chart chart;
    struct scheduling scheduling;
    struct samples samples;
    struct landmarks landmarks;
    struct slices slices;
};

static void set_clock(struct perfetto *perfetto)
{
    const struct recording_info *info = &perfetto->input->info;
    if (perfetto->has_clock)
        return;
    perfetto->has_clock = true;
    perfetto->slices.start_ns = MAX(perfetto->range.start_ns, info->start_ns);
    trace_set_clock(&perfetto->trace, perfetto->slices.start_ns, info->wall);
}

static void begin(struct perfetto *perfetto)
{
    const struct recording_info *info = &perfetto->input->info;
    perfetto->has_begun = true;
    perfetto->range = timeline_range(perfetto->input, perfetto->range);
    perfetto->chart.start_ns = perfetto->range.start_ns;
    /* A clock that happened to take no samples still keeps other events out of the flame graph. */
    const char *only = perfetto->input->only_event
                           ?: nominal_period_ns(info) ? info->sample_event
                                                      : NULL;
    totals_finish(&perfetto->totals);
    const struct profile *main = totals_main(&perfetto->totals, info->sample_event);
    if (only && (perfetto->input->only_event || !main->is_timed))
        main = totals_profile(&perfetto->totals, MEASURE_SAMPLES, only);
    perfetto->main = main;
    /* Without thread states cycles have no measured time, but they come at a known rate. */
    perfetto->is_charted = main->is_timed || (info->sample_event && nominal_period_ns(info) &&
                                              strcmp(main->event, info->sample_event) == 0);
    perfetto->chart.period_ns = info->sample_hz ? SECOND / info->sample_hz
                                                : main->total.ns / MAX(main->total.count, 1) ?: MILLISECOND;
    set_clock(perfetto);
}

static void add_sample(struct perfetto *perfetto, const struct event *event)
{
    bool is_main = event->sample.name == perfetto->main->event;
    if (!is_main || !perfetto->is_charted)
        samples_add_instant(&perfetto->samples, event);
    if (!is_main)
        return;
    struct event drawn = *event;
    drawn.stack = samples_labelled_stack(perfetto->trace.catalog, event);
    drawn.sample.cpu_ns =
        perfetto->main->is_timed ? event->sample.cpu_ns : perfetto->chart.period_ns;
    samples_add(&perfetto->samples, &drawn);
    if (perfetto->is_charted && event->thread)
        flame_chart_add(&perfetto->chart, &drawn);
}

static void accept(void *context, const struct event *event)
{
    struct perfetto *perfetto = context;
    if (!perfetto->has_begun)
        begin(perfetto);
    if (event->thread)
        trace_thread_track(&perfetto->trace, event->thread);
    if (event->type == EVENT_SAMPLE) {
        add_sample(perfetto, event);
    } else if (event->type == EVENT_WAKE) {
        if (evidence_is_kernels(event->wake.waker.evidence))
            scheduling_add_wake(&perfetto->scheduling, event);
    } else if (event->type == EVENT_STATE) {
        scheduling_add(&perfetto->scheduling, event);
        flame_chart_add(&perfetto->chart, event);
    } else {
        landmarks_add(&perfetto->landmarks, event);
        if (event->type == EVENT_TRIGGER)
            vec_push(&perfetto->triggers, *event);
    }
}

/* The timeline sends nothing until this has seen every sample. */
static void see_input(void *context, const struct event *event)
{
    struct perfetto *perfetto = context;
    if (event->type == EVENT_SAMPLE)
        totals_add(&perfetto->totals, event);
    else if (event_is_on_track(event))
        set_clock(perfetto);
    sink_send(timeline_sink(perfetto->timeline), event);
}

int export_perfetto(struct input *input, struct range range, FILE *out, struct error *err)
{
    struct perfetto perfetto = {.input = input, .range = range};
    trace_open(&perfetto.trace, out, input->catalog);
    perfetto.chart.trace = perfetto.scheduling.trace = perfetto.samples.trace = &perfetto.trace;
    perfetto.landmarks.trace = perfetto.slices.trace = &perfetto.trace;
    perfetto.timeline =
        timeline_new(input, range, TIMELINE_BY_START, (struct sink){accept, &perfetto});
    timeline_divert_tracks(perfetto.timeline, slices_listener(&perfetto.slices));
    int result = input_read(input, (struct sink){see_input, &perfetto}, err);
    if (result == 0)
        result = timeline_finish(perfetto.timeline, err);
    timeline_free(perfetto.timeline);
    if (result == 0 && !perfetto.has_begun)
        begin(&perfetto);
    slices_finish(&perfetto.slices);
    flame_chart_finish(&perfetto.chart);
    scheduling_finish(&perfetto.scheduling, perfetto.range.end_ns);
    if (result == 0)
        result = chains_draw(&perfetto.trace, input, &perfetto.triggers, perfetto.main->event, err);
    vec_free(&perfetto.triggers);
    samples_free(&perfetto.samples);
    totals_free(&perfetto.totals);
    trace_close(&perfetto.trace);
    return result;
}
