/* A Perfetto trace: hands each event to the parts that draw it. */
#include "analysis/timeline.h"
#include "base/units.h"
#include "export/export.h"
#include "export/perfetto/flame_chart.h"
#include "export/perfetto/landmarks.h"
#include "export/perfetto/samples.h"
#include "export/perfetto/scheduling.h"

struct perfetto {
    const struct input *input;
    struct range range;
    bool has_begun;
    struct trace trace;
    struct flame_chart chart;
    struct scheduling scheduling;
    struct samples samples;
    struct landmarks landmarks;
};

static void begin(struct perfetto *perfetto)
{
    const struct recording_info *info = &perfetto->input->info;
    perfetto->has_begun = true;
    perfetto->range = timeline_range(perfetto->input, perfetto->range);
    perfetto->chart.start_ns = perfetto->range.start_ns;
    perfetto->chart.period_ns = info->sample_hz ? SECOND / info->sample_hz : MILLISECOND;
    trace_set_clock(&perfetto->trace, perfetto->range.start_ns, info->wall);
}

static void accept(void *context, const struct event *event)
{
    struct perfetto *perfetto = context;
    if (!perfetto->has_begun)
        begin(perfetto);
    if (event->thread)
        trace_thread_track(&perfetto->trace, event->thread);
    if (event->type == EVENT_SAMPLE) {
        samples_add(&perfetto->samples, event);
        flame_chart_add(&perfetto->chart, event);
    } else if (event->type == EVENT_STATE) {
        scheduling_add(&perfetto->scheduling, event);
        flame_chart_add(&perfetto->chart, event);
    } else {
        landmarks_add(&perfetto->landmarks, event);
    }
}

int export_perfetto(struct input *input, struct range range, FILE *out, struct error *err)
{
    struct perfetto perfetto = {.input = input, .range = range};
    trace_open(&perfetto.trace, out, input->catalog);
    perfetto.chart.trace = perfetto.scheduling.trace = perfetto.samples.trace = &perfetto.trace;
    perfetto.landmarks.trace = &perfetto.trace;
    int result =
        timeline_read(input, range, TIMELINE_BY_START, (struct sink){accept, &perfetto}, err);
    if (result == 0 && !perfetto.has_begun)
        begin(&perfetto);
    flame_chart_finish(&perfetto.chart);
    scheduling_finish(&perfetto.scheduling, perfetto.range.end_ns);
    samples_free(&perfetto.samples);
    trace_close(&perfetto.trace);
    return result;
}
